"""What is in a folder of photos: the counts, what cannot be read, and the copies."""

import os
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sclre import paths
from sclre.errors import DataError
from sclre.photos import copies, memo
from sclre.photos.layout import SPLITS, read_layout
from sclre.runs import store

MAX_PHOTOS = 50_000
UNREADABLE = "Unreadable"
_VERSION = 1  # of the search for copies


@dataclass
class Survey:
    """`photos` has the readable ones, in an order that no file name affects."""

    photos: pd.DataFrame  # path, split, fine, superclass, digest, family
    signatures: np.ndarray
    inputs: np.ndarray  # the further measure, if one was asked for
    notes: dict[str, list[str]]
    copy_from: float  # the likeness

    def __str__(self) -> str:
        return self.describe()

    def describe(self, most: int | None = 10) -> str:
        """Names `most` of each finding, and always every unreadable file."""
        photos = self.photos
        sizes = photos.family.value_counts()
        counts = pd.crosstab([photos.superclass, photos.fine], photos.split.replace("", "photos"))
        counts = counts[[name for name in (*SPLITS, "photos") if name in counts]]
        if (photos.fine == photos.superclass).all():
            counts = counts.droplevel("fine")
        lines = [
            counts.rename_axis(columns=None).to_string(),
            f"\n{len(photos):,} readable photos, {len(sizes):,} of them distinct. The rest are "
            f"{photos.digest.duplicated().sum():,} exact copies and "
            f"{photos.digest.nunique() - len(sizes):,} near copies.",
        ]
        for heading, names in self.notes.items():
            shown = names
            if most and heading != UNREADABLE:
                shown = [textwrap.shorten(name, 400) for name in names[:most]]
            more = [f"and {len(names) - len(shown):,} more; `sclre check` lists all"]
            lines += [f"\n{heading} ({len(names):,}):"]
            lines += [f"  {printable(name)}" for name in shown + more * (len(shown) < len(names))]
        return "\n".join(lines)

    def raise_unreadable(self) -> None:
        if unreadable := self.notes.get(UNREADABLE):
            raise DataError(f"{len(unreadable)} files could not be read.")


def check(
    folder: str | os.PathLike[str],
    groups: str | os.PathLike[str] | None = None,
    inputs: memo.Measure | None = None,
) -> Survey:
    layout = read_layout(Path(folder), Path(groups) if groups else None)
    photos = layout.photos
    if len(photos) > MAX_PHOTOS:
        raise DataError(f"{folder} has {len(photos):,} photos. The limit is {MAX_PHOTOS:,}.")
    found = memo.measure(list(photos.path), [copies.MEASURE, *([inputs] if inputs else [])])
    unreadable = [
        f"{path} is {one.error}" for path, one in zip(photos.path, found, strict=True) if one.error
    ]
    if len(unreadable) == len(photos):
        raise DataError(
            f"None of the {len(photos)} photos in {folder} can be read. {unreadable[0]}"
        )
    photos = photos.assign(digest=[one.digest for one in found])[[not one.error for one in found]]
    photos = photos.sort_values(["digest", "superclass", "fine", "split"], kind="stable")
    values = [
        np.stack(each) for each in zip(*(found[row].values for row in photos.index), strict=True)
    ]
    photos = photos.reset_index(drop=True)
    photos["family"], likeness = _families(photos, values[0])
    notes = {UNREADABLE: unreadable, **_findings(photos), **layout.notes}
    if likeness > copies.LIKELY:
        notes["Too many photos look alike"] = [
            f"Only a likeness of {likeness} or more, not {copies.LIKELY}, counts as a near copy."
        ]
    notes = {heading: names for heading, names in notes.items() if names}
    return Survey(photos, values[0], values[1] if inputs else np.empty(0), notes, likeness)


def _families(photos: pd.DataFrame, signatures: np.ndarray) -> tuple[np.ndarray, float]:
    digests, firsts, distinct = np.unique(photos.digest.to_numpy(str), True, True)

    def search(_: Path) -> store.Record:
        return {
            "links": [
                [*pair, value] for pair, value in copies.find_links(signatures[firsts]).items()
            ]
        }

    key = store.key_of(["copies", _VERSION, copies.MEASURE.name, digests.tolist()])
    fine = photos.fine.to_numpy()[firsts]
    links = {
        (i, j): likeness
        for i, j, likeness in store.obtain(key, search)["links"]
        if likeness >= copies.SURE or fine[i] == fine[j]
    }
    family, least = copies.families(len(digests), links)
    return family[distinct], least


def _findings(photos: pd.DataFrame) -> dict[str, list[str]]:
    families = (
        photos[photos.family.duplicated(keep=False)]
        .sort_values("path")
        .groupby("family", sort=False)
    )
    names = families.path.agg(lambda each: ", ".join(map(paths.as_text, each)))
    kinds = families[["split", "fine"]].nunique() > 1
    given = [split for split in SPLITS if (photos.split == split).any()]
    return {
        "Copies across splits": list(names[kinds.split]),
        "Copies with different labels": list(names[kinds.fine]),
        "Classes missing from a split": [
            f"{fine} has no photo in {split}"
            for fine, own in photos.groupby("fine").split
            for split in given
            if split not in set(own)
        ],
        "Classes with one distinct photo": [
            str(fine)
            for fine, count in photos.groupby("fine").family.nunique().items()
            if count == 1
        ],
        "Copies within a class": list(names[~kinds.any(axis=1)]),
    }


def printable(text: str) -> str:
    """A file's name must not steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
