"""What is known of each named dataset without reading it: data_manifests/*.toml."""

import functools
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from sclre import paths
from sclre.data.groups import read_groups
from sclre.errors import unknown


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Download(_Entry):
    url: str
    file: str
    bytes: int | None = None
    checksum: str | None = None  # SHA-256, or "md5:..."
    unpack: bool = True


class Grouping(_Entry):
    title: str
    provenance: str
    reconstructed: bool = False
    file: str | None = None  # in groups/, if not named after the dataset


class Manifest(_Entry):
    """One source of images, and the datasets that group its fine classes."""

    name: str
    credit: str
    instructions: str
    counts: dict[str, int] = {}
    fingerprint: str | None = None
    one_true_copy: bool = False  # any other fingerprint is damage, not another edition
    side: int | None = None  # in pixels, if every image is a square of one size
    note: str = ""
    settings: dict[str, Any] = {}
    downloads: list[Download] = []
    datasets: dict[str, Grouping]

    @property
    def folder(self) -> Path:
        return paths.data_root() / self.name

    @property
    def fine_classes(self) -> list[str]:
        return list(grouping(next(iter(self.datasets))))

    @property
    def how_to_get(self) -> str:
        download = f"Run `sclre data {self.name}` to download it. " if self.downloads else ""
        return download + self.instructions

    @property
    def absence(self) -> str:
        where = f"{self.name} was not found in {self.folder} (SCLRE_DATA sets the data root)."
        return f"{where} {self.how_to_get}"


@functools.cache
def manifests() -> dict[str, Manifest]:
    return {
        file.stem: Manifest(name=file.stem, **tomllib.loads(file.read_text(encoding="utf-8")))
        for file in sorted(paths.MANIFESTS.glob("*.toml"))
    }


def is_folder(dataset: str) -> bool:
    """Whether `dataset` is a folder of photos. A dataset's name comes first."""
    named = any(dataset in source.datasets for source in manifests().values())
    return not named and bool(dataset) and Path(dataset).is_dir()


def manifest_of(dataset: str) -> Manifest:
    by_dataset = {name: source for source in manifests().values() for name in source.datasets}
    if dataset not in by_dataset:
        raise unknown("folder or dataset", dataset, by_dataset)
    return by_dataset[dataset]


def grouping(dataset: str, replacement: Path | None = None) -> dict[str, str]:
    """Fine class to superclass, in the order of the source's fine labels; "" if it is in none."""
    manifest = manifest_of(dataset)
    if replacement is not None:
        partial = not all(grouping(dataset).values())
        return read_groups(replacement, manifest.fine_classes, partial)
    file = manifest.datasets[dataset].file or f"{dataset}.csv"
    rows = (paths.MANIFESTS / "groups" / file).read_text(encoding="utf-8").splitlines()
    return dict(row.split(",") for row in rows[1:])
