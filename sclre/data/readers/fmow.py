"""FMoW as WILDS 1.1 ships it. The label is the region; the splits are those from before 2013."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from sclre.data.readers import Sample, locate


def files(folder: Path) -> list[Path]:
    metadata = locate(folder, "rgb_metadata.csv")
    if metadata is None:
        return []
    images = _images(metadata).path
    return [metadata, metadata.with_name("country_code_mapping.csv"), *images]


def samples(files: list[Path], fine_classes: list[str]) -> Iterator[Sample]:
    countries = pd.read_csv(files[1], keep_default_na=False)
    regions = dict(zip(countries["alpha-3"], countries["region"], strict=True))
    for row in _images(files[0]).itertuples():
        yield Sample(row.split, regions.get(row.country_code) or "Other", row.path)


def _images(metadata: Path) -> pd.DataFrame:
    table = pd.read_csv(metadata, usecols=["split", "timestamp", "country_code"])
    year = pd.to_datetime(table.timestamp, format="ISO8601", utc=True).dt.year
    table = table[table.split.isin(["train", "val", "test"]) & (year < 2013)]
    # An image is numbered by its row in the unfiltered file.
    return table.assign(path=[metadata.parent / f"images/rgb_img_{row}.png" for row in table.index])
