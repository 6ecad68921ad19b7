"""A notebook's parameters, checked alike from JupyterLab, papermill and `sclre reproduce`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, Field, ValidationError, create_model

from sclre.config import Config, Int, as_list, explain, setting_name
from sclre.data.manifest import grouping
from sclre.errors import SettingsError, unknown
from sclre.recipes import PROFILES
from sclre.runs.execution import Execution
from sclre.runs.store import key_of


class Options(Execution):
    """What every notebook takes, besides the settings of Config."""

    profile: str = "demo"
    out: Path | None = None
    seeds: Annotated[Int, Field(ge=1)] | Annotated[list[Int], Field(min_length=1)] | None = None
    fresh: bool = False


@dataclass(frozen=True)
class Parameters:
    options: Any  # Options, with the notebook's own added
    settings: dict[str, list[Any]]  # the values asked for, of each setting that was given
    folder: Path


def parse(given: dict[str, Any], **own: Any) -> Parameters:
    """`own` are the defaults of parameters that one notebook adds; they are positive numbers,
    or lists of them.
    """
    fields: dict[str, Any] = {name: (_positive(default), default) for name, default in own.items()}
    schema = create_model("NotebookOptions", __base__=Options, **fields)
    given = {setting_name(name, schema.model_fields): value for name, value in given.items()}
    given = {name: from_text(value) for name, value in given.items() if value is not None}
    try:
        options = schema(**{name: given[name] for name in schema.model_fields if name in given})
    except ValidationError as error:
        raise SettingsError(explain(error)) from None
    if options.profile not in PROFILES:
        raise unknown("profile", options.profile, PROFILES)
    settings = {
        name: _checked(name, as_list(value))
        for name, value in given.items()
        if name in Config.model_fields
    }
    unimportant = {"profile", "out", *Execution.model_fields}
    changed = options.model_dump(exclude_defaults=True, exclude=unimportant) | settings
    changed |= {
        name: [*map(float, as_list(getattr(options, name)))] for name in own if name in given
    }
    if "groups" in changed:  # another file under the same name is another experiment
        changed["groups"] = [_contents(path) for path in changed["groups"]]
    tag = "-".join(["", *sorted(changed)[:4], key_of(changed)[:6]]) if changed else ""
    return Parameters(
        options, settings, (options.out or _default_out()) / f"{options.profile}{tag}"
    )


def from_text(value: Any) -> Any:
    """Command lines pass lists and None as text. Config itself reads numbers and booleans."""
    if not isinstance(value, str):
        return value
    if value.lower() in ("none", "null"):
        return None
    try:
        return yaml.safe_load(value) if value.startswith("[") else value
    except yaml.YAMLError:
        raise SettingsError(f"{value!r} is not a list. Write one as [0.1, 0.5].") from None


def of_notebook(namespace: dict[str, Any]) -> dict[str, Any]:
    """What the parameters cell and papermill's cell assigned, misspelt names included.

    The names come from the cells' source, since the namespace also holds the variables of later
    cells when one is run again.
    """
    names = []
    for cell in reversed(namespace["In"]):
        assigned = re.findall(r"^(\w+)\s*=", cell, re.MULTILINE)
        injected = cell.startswith("# Parameters\n")
        if injected or "profile" in assigned:
            names += assigned
            if not injected:
                break
    return {name: namespace[name] for name in names}


def own_parameters(declared: Iterable[str]) -> list[str]:
    """Those of a notebook's parameters that no other notebook takes."""
    return [name for name in declared if name not in Options.model_fields | Config.model_fields]


def only_dataset(datasets: list[str], groups: Path) -> str:
    """Which of a table's datasets a groups file replaces: the one with as many superclasses."""
    count = len(set(grouping(datasets[0], groups).values()))
    return next((name for name in datasets if name.endswith(f"-{count}")), datasets[0])


def _positive(default: Any) -> Any:
    if isinstance(default, list):
        items = list[_positive(default[0])]  # type: ignore[misc,valid-type]
        return Annotated[items, Field(min_length=1), BeforeValidator(as_list)]
    return Annotated[type(default), Field(gt=0)]


def _checked(name: str, values: list[Any]) -> list[Any]:
    if not values:
        raise SettingsError(f"{name} needs at least one value.")
    return list(dict.fromkeys(getattr(Config(**{name: value}), name) for value in values))


def _contents(path: Path | None) -> str:
    try:
        return path.read_bytes().hex() if path else ""
    except OSError as error:
        raise SettingsError(f"Cannot read the groups file {path}: {error.strerror}.") from None


def _default_out() -> Path:
    # JupyterLab starts the kernel in the notebook's folder.
    return Path("..", "results") if Path.cwd().name == "notebooks" else Path("results")
