"""What a notebook works with: it states runs, gets their records, and saves a table and a plot."""

import sys
from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from sclre import batch, parameters
from sclre.config import Config, as_list, grid
from sclre.data.manifest import is_folder
from sclre.embedding import embed_all
from sclre.errors import DataAbsent, SclreError, SettingsError
from sclre.recipes import PROFILES
from sclre.report import files, tables
from sclre.runs.execution import Execution


class Experiment:
    """Made in the cell after the parameters, as `Experiment("table1", globals())`."""

    kind = batch.NETWORKS

    def __init__(self, name: str, namespace: dict[str, Any], **own: Any) -> None:
        parsed = parameters.parse(parameters.of_notebook(namespace), **own)
        self.name, self.options, self.folder = name, parsed.options, parsed.folder
        self.profile = PROFILES[self.options.profile]
        seeds = self.options.seeds or self.profile.seeds
        self.seeds = list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds))
        self._base: Any = Config(recipe=self.profile.recipe, **self.profile.settings)
        self.asked = parsed.settings
        self._parts: dict[str, pd.DataFrame] = {}
        self._swept: list[str] = []

    def datasets(self, *superclasses: int) -> list[str]:
        """The profile's groupings of CIFAR-100, or of the digits."""
        return [self.profile.dataset(count) for count in superclasses]

    def configs(self, **axes: Any) -> list[Config]:
        """The profile's settings with every combination of `axes`. Parameters replace an axis."""
        axes = {name: as_list(values) for name, values in ({"seed": self.seeds} | axes).items()}
        for name, values in self.asked.items():
            if len(values) > 1 and name not in axes:
                raise SettingsError(f"{self.name} takes a list only for {', '.join(axes)}.")
        axes |= self.asked
        if groups := axes.get("groups", [None])[0]:
            axes["dataset"] = [parameters.only_dataset(axes["dataset"], groups)]
        return grid(self._base, **axes)

    def need_gpu(self, **axes: Any) -> None:
        """Skip a notebook whose runs would have to be trained, for weeks, on this machine's CPU."""
        jobs = batch.plan(self.configs(**axes), not self.options.fresh)
        if any(job.origin == "new" for job in jobs) and not self.options.slurm:
            from sclre import hardware

            if hardware.device().type != "cuda":
                raise DataAbsent("Training these runs needs a GPU, and there is none.")

    def photos(self) -> Config:
        """For the folder that `dataset` names, or else for the profile's example."""
        from sclre.photos.examples import example

        if lists := [name for name, values in self.asked.items() if len(values) > 1]:
            raise SettingsError(f"{self.name} takes one value for {lists[0]}.")
        given = {name: values[0] for name, values in self.asked.items()}
        base = {} if "dataset" in given else example(self.profile.real_data)
        config = Config(**{"seed": self.seeds[0]} | base | given)
        if not is_folder(config.dataset):
            raise SettingsError(f"{self.name} needs a folder, not the name {config.dataset!r}.")
        return config

    def run(
        self, arms: dict[str, dict[str, Any]] | None = None, part: str = "", **axes: Any
    ) -> pd.DataFrame:
        """Find or train every run, and return a row for each.

        `arms` are named sets of settings, each crossed with the axes. An arm's own settings hold
        whatever the parameters say, since its name describes them. A notebook with a second grid
        names it in `part`; a call replaces the runs of its part, as when a cell is run again.
        """
        named = [
            (arm, config.replace(**settings))
            for arm, settings in (arms or {"": {}}).items()
            for config in self.configs(**axes)
        ]
        configs = [config for _, config in named]
        execution = self.options.model_dump(include=set(Execution.model_fields))
        runs = batch.train_all(configs, not self.options.fresh, False, self.kind, **execution)
        if arms:
            runs["arm"] = [arm for arm, _ in named]
        self._parts[part] = runs
        self._swept = [name for name in dict.fromkeys([*axes, *self.asked]) if name != "seed"]
        return runs

    def embed(self, runs: pd.DataFrame, points: int, perplexity: float) -> pd.DataFrame:
        """`runs` with the t-SNE of each in `embedding`, and its cluster quality."""
        self._parts[""] = embed_all(runs, points, perplexity, shipped=not self.options.fresh)
        return self._parts[""]

    def table(
        self, runs: pd.DataFrame, *scores: str, settings: Sequence[str] = (), beside: str = ""
    ) -> pd.DataFrame:
        """A row a cell, over seeds, with any further columns named.

        The published figures are those of this notebook's table, or of the one named in `beside`.
        """
        return tables.tidy(runs, beside or self.name, [*self._swept, *settings], list(scores))

    def save(
        self, table: pd.DataFrame, figure: Figure, *pages: tables.Page, appendix: str = ""
    ) -> None:
        """Write the CSV, the plot, the pages as Markdown and LaTeX, and the records behind them.

        `appendix` ends the Markdown. Raises SclreError afterwards if a run failed.
        """
        runs = [run for part in self._parts.values() for run in part.to_dict("records")]
        failed = [run["note"] for run in runs if run["status"] == "failed"]
        records = [run[kind] for run in runs for kind in ("record", "embedding") if run.get(kind)]
        if files.would_lose_results(self.folder / f"{self.name}.csv", table, bool(failed)):
            print(f"Kept the fuller {self.name} that is in {self.folder}.", file=sys.stderr)
        else:
            files.write(self.folder, self.name, table, figure, pages, records, appendix)
        if failed:
            raise SclreError(f"{len(failed)} runs of {self.name} failed. The first: {failed[0]}")


class SharingExperiment(Experiment):
    """For the second paper. A seed is a random split; real data gets three unless asked."""

    def __init__(self, name: str, namespace: dict[str, Any], **own: Any) -> None:
        from sclre.sharing import config, protocol

        super().__init__(name, namespace, **own)
        self.kind = batch.Kind(
            config.data_fingerprint, config.run_key, protocol.obtain, protocol.estimate_seconds
        )
        self._base = config.SharingConfig()
        self.dataset = "awa1" if self.profile.real_data else "digits-4"
        if not self.options.seeds:
            self.seeds = [0, 1, 2] if self.profile.real_data else [0, 1]
        for setting in sorted(set(self.asked) - {"dataset", "groups", "seed"}):
            print(f"{setting} is a setting of SCLRE; {name} does not use it.", file=sys.stderr)
            del self.asked[setting]

    def table(self, runs: pd.DataFrame, *scores: str, **options: Any) -> pd.DataFrame:
        runs = runs.assign(recipe="kernel", epochs=float("nan"), score_test=True)
        return super().table(runs, "val_accuracy", *scores, **options)
