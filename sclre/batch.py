"""Many runs: say what is new and how long it will take, train it, and go on past a failure."""

import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from pydantic import ValidationError
from tqdm import tqdm

from sclre import api, keys
from sclre.config import Config, explain
from sclre.data.manifest import manifest_of
from sclre.data.source import source_files
from sclre.errors import DataAbsent, NoClassifier, SclreError, SettingsError
from sclre.registry import METHODS
from sclre.runs import store
from sclre.runs.execution import Execution
from sclre.runs.store import Record


@dataclass
class Job:
    config: Any  # a Config, or the second paper's
    fingerprint: str = ""
    key: str = ""
    record: Record | None = None
    origin: str = ""  # "store", "shipped" or "new"
    status: str = "ok"  # or "at chance", "absent", "no classifier", "failed"
    note: str = ""


@dataclass(frozen=True)
class Kind:
    """How the runs of one paper are identified, made and costed."""

    fingerprint: Callable[[Any], str]
    key: Callable[[Any, str], str]
    obtain: Callable[[Any], Record]
    seconds: Callable[[Any, str], dict[str, float]]  # by stage; runs may share one


def _network_seconds(config: Config, fingerprint: str) -> dict[str, float]:
    from sclre.training.cost import estimate_seconds

    seconds = {keys.run_key(config, fingerprint): estimate_seconds(config)}
    first = keys.label_free_key(config, fingerprint)
    if config.recipe == "pretrained":
        first = keys.features_key(config, fingerprint)
    two_stages = METHODS[config.method].pretrained or config.recipe == "pretrained"
    if two_stages and not store.find(first):
        seconds[first] = estimate_seconds(config, label_free=True)
    return seconds


def _network_record(config: Config) -> Record:
    return api.train(config).record


NETWORKS = Kind(keys.data_fingerprint, keys.run_key, _network_record, _network_seconds)


def train_all(
    configs: Iterable[Any],
    shipped: bool = True,
    raise_failures: bool = True,
    kind: Kind = NETWORKS,
    **execution: Any,
) -> pd.DataFrame:
    """A row for each run: its settings, scores, `status` and `record`.

    A run that fails does not stop the others; SclreError is raised once they are done. A dataset
    that is absent gives rows that say so. With `shipped`, the records behind the committed tables
    come first, so those tables do not change with what happens to be in the local store.
    `execution` takes `jobs`, `slurm` and the other fields of `sclre.runs.execution.Execution`.
    """
    try:
        where = Execution(**execution)
    except ValidationError as error:
        raise SettingsError(explain(error)) from None
    jobs = plan(configs, shipped, kind)
    announce(jobs, kind, where)
    _make(jobs, kind, where)
    failures = [job.note for job in jobs if job.status == "failed"]
    if failures and raise_failures:
        raise SclreError(f"{len(failures)} of {len(jobs)} runs failed. The first: {failures[0]}")
    return pd.DataFrame(map(_row, jobs))


def _make(jobs: list[Job], kind: Kind, where: Execution) -> None:
    new = {job.key: job.config for job in jobs if job.origin == "new"}
    # Code from a notebook's cells exists in this process alone.
    own = [key for key, config in new.items() if getattr(config, "has_users_code", False)]
    for place, chosen in ((where, [key for key in new if key not in own]), (Execution(), own)):
        with closing(place.run([partial(_attempt, kind, new[key]) for key in chosen])) as results:
            for index, result in results:
                if isinstance(result, SclreError):
                    result = None, *why_stopped(new[chosen[index]], result)
                for job in jobs:
                    if job.key == chosen[index]:
                        job.record, job.status, job.note = result


def _attempt(kind: Kind, config: Any) -> tuple[Record | None, str, str]:
    try:
        return kind.obtain(config), "ok", ""
    except Exception as error:  # a user's own loss can raise anything
        return None, *why_stopped(config, error)


def plan(configs: Iterable[Any], shipped: bool, kind: Kind = NETWORKS) -> list[Job]:
    """Find each run's key and record, without training."""
    jobs = [Job(config) for config in configs]
    records = store.shipped() if shipped else {}
    fingerprints: dict[tuple[str, int], str] = {}
    for job in jobs:
        manifest = manifest_of(job.config.dataset)
        data = (manifest.name, getattr(job.config, "decoded_size", 0))
        try:
            if data not in fingerprints:
                fingerprints[data] = kind.fingerprint(job.config)
            job.fingerprint = fingerprints[data]
            job.key = kind.key(job.config, job.fingerprint)
            if job.key in records:
                job.record, job.origin = records[job.key], "shipped"
            elif record := store.find(job.key):
                job.record, job.origin = record, "store"
            elif source_files(manifest):
                job.origin = "new"
            else:
                raise DataAbsent(manifest.absence)
        except SclreError as error:
            job.status, job.note = why_stopped(job.config, error)
    return jobs


def why_stopped(config: Config, error: Exception) -> tuple[str, str]:
    """The status and note of a run that has no record. A failure is reported at once."""
    if isinstance(error, DataAbsent):
        # Tables are shared, so the note does not name this machine's folder.
        return "absent", manifest_of(config.dataset).how_to_get
    if isinstance(error, NoClassifier):
        return "no classifier", str(error)
    if not isinstance(error, SclreError):
        traceback.print_exception(error)
    note = f"{config.dataset} {config.method}, seed {config.seed}: {error}"
    print(f"FAILED {note}", file=sys.stderr)
    return "failed", note


def announce(jobs: list[Job], kind: Kind = NETWORKS, where: Execution | None = None) -> None:
    found = {
        origin: {j.key: j for j in jobs if j.origin == origin}
        for origin in ("store", "shipped", "new")
    }
    text = f"Runs: {len(found['new'])} new, {len(found['store'])} in the store, "
    text += f"{len(found['shipped'])} from shipped records."
    if found["new"] and not (where and where.slurm):  # a login node says nothing of the others
        text += f" Estimated time: {tqdm.format_interval(_estimate(found['new'].values(), kind))}"
        text += " one at a time." if where and where.jobs and where.jobs > 1 else "."
    absent = {manifest_of(job.config.dataset).absence for job in jobs if job.status == "absent"}
    print(text, *sorted(absent), sep="\n", file=sys.stderr, flush=True)


def _estimate(jobs: Iterable[Job], kind: Kind) -> float:
    seconds: dict[str, float] = {}
    for job in jobs:
        with suppress(Exception):  # training meets the same error, and reports it
            seconds |= kind.seconds(job.config, job.fingerprint)
    return sum(seconds.values())


def _row(job: Job) -> dict[str, Any]:
    row = job.config.model_dump() | {"status": job.status, "note": job.note, "origin": job.origin}
    row |= dict.fromkeys(("accuracy", "mean_recall", "majority_rate", "cpu_seconds"), float("nan"))
    if record := job.record:
        row |= record["scores"] | {"status": "at chance" if api.at_chance(record) else "ok"}
        row["note"] = record.get("note", "")
        stages = [record, record["label_free"]] if "label_free" in record else [record]
        gpus = [stage["hardware"]["device"] for stage in stages if stage["hardware"].get("gpu")]
        if gpus:  # the processor's time then says nothing of the cost
            row["note"] = f"run on a GPU, {gpus[0]}"
        else:
            row["cpu_seconds"] = sum(stage.get("cpu_seconds", 0) for stage in stages)
    return row | {"key": job.key, "config": job.config, "record": job.record}
