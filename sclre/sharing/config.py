"""The settings of one run of the second paper, and what identifies it."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sclre.config import Int, explain
from sclre.data import features
from sclre.data.manifest import grouping, manifest_of
from sclre.errors import SettingsError
from sclre.runs import store

VERSION = 1  # raise it when the same settings would give another result


class SharingConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    dataset: str = "awa1"
    groups: Path | None = None
    method: Literal["svm", "dap", "one-vs-rest", "same-level", "auxiliary", "ours"] = "auxiliary"
    # "classes" has the attributes as auxiliary tasks; each of the other two has the other.
    main: Literal["classes", "subclasses", "superclasses"] = "classes"
    share: Int = Field(default=10, ge=1, le=60)  # of all images, in percent, to train on
    seed: Int = Field(default=0, ge=0)  # of the split

    def replace(self, **changes: Any) -> Self:
        try:
            return type(self)(**self.model_dump() | changes)
        except ValidationError as error:
            raise SettingsError(explain(error)) from None

    @property
    def reconstructed(self) -> bool:
        guessed = manifest_of(self.dataset).datasets[self.dataset].reconstructed
        return guessed and self.main != "classes" and self.groups is None


def data_fingerprint(config: SharingConfig) -> str:
    return features.fingerprint(manifest_of(config.dataset))


def run_key(config: SharingConfig, fingerprint: str) -> str:
    if config.method == "dap" and config.main != "classes":
        raise SettingsError("dap needs attributes, which only the first table has.")
    groups = config.main != "classes" and grouping(config.dataset, config.groups)
    settings = config.model_dump(exclude={"groups"})
    return store.key_of(
        {"sharing": settings, "groups": groups, "data": fingerprint, "version": VERSION}
    )
