"""From the folders that photos lie in to their split, fine class and superclass."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from sclre import paths
from sclre.data import images
from sclre.data.groups import plain, read_groups
from sclre.errors import DataError

SPLITS = ("train", "val", "test")
_SPLIT_OF = {name: name for name in SPLITS}
_SPLIT_OF |= {"training": "train", "valid": "val", "validation": "val", "testing": "test"}


@dataclass
class Layout:
    photos: pd.DataFrame  # path, split ("" if none was given), fine, superclass
    notes: dict[str, list[str]]  # a heading, and the names under it


def read_layout(root: Path, groups: Path | None) -> Layout:
    if not root.is_dir():
        raise DataError(f"{root} is not a folder.")
    files = paths.visible_files(root)
    pictures = [file for file in files if file.suffix.lower() in images.SUFFIXES]
    folders = [tuple(map(paths.as_text, file.relative_to(root).parts[:-1])) for file in pictures]
    splits = _given_splits(root, folders)
    places = {
        file: (splits[parts[0]], parts[1:]) if splits and parts else ("", parts)
        for file, parts in zip(pictures, folders, strict=True)
    }
    labelled = {file: place for file, place in places.items() if place[1]}
    if not labelled:
        raise DataError(f"{root} has no photos in class folders. Make a folder for each class.")
    unused: list[str] = []
    labels = _labels([parts for _, parts in labelled.values()], groups, unused)
    rows = [(file, split, *labels[parts]) for file, (split, parts) in labelled.items()]
    notes = {
        "Not used: photos outside a class folder": [str(f) for f in pictures if f not in labelled],
        "Not used: other files": [str(file) for file in files if file not in places],
        "Folders with no photos": _empty_folders(root, pictures),
        "In the groups file, but with no photos": unused,
    }
    return Layout(
        pd.DataFrame(rows, columns=["path", "split", "fine", "superclass"], dtype=object), notes
    )


def _given_splits(root: Path, folders: list[tuple[str, ...]]) -> dict[str, str]:
    """A folder called train that holds photos, and no folders of them, is a class of vehicle."""
    tops = {parts[0] for parts in folders if parts}
    splits = {top: _SPLIT_OF[plain(top)] for top in tops if plain(top) in _SPLIT_OF}
    if not any(len(parts) > 1 and parts[0] in splits for parts in folders):
        return {}
    if others := sorted(tops - set(splits)):
        raise DataError(
            f"{root} has the split {min(splits)}/ beside {others[0]}/, which is none. Put every "
            "class folder inside train/, val/ or test/, or use none of those names."
        )
    return splits


def _labels(
    places: list[tuple[str, ...]], groups: Path | None, unused: list[str]
) -> dict[tuple[str, ...], tuple[str, str]]:
    """Folders are matched by name, whatever their case, and keep their first spelling."""
    spellings: dict[str, str] = {}
    named = {
        parts: [spellings.setdefault(plain(name), name) for name in parts[:2]] for parts in places
    }
    if groups is None:
        homes = pd.Series({tuple(names): names[-1] for names in named.values()}).value_counts()
        # glass/other and metal/other are two kinds.
        return {
            parts: (names[-1] if homes[names[-1]] == 1 else "/".join(names), names[0])
            for parts, names in named.items()
        }
    errors = []
    for level in (0, -1):  # the fine class is the top folder, or else the one below it
        fine = {parts: names[level] for parts, names in named.items()}
        try:
            unused.clear()
            superclass = read_groups(groups, sorted(set(fine.values())), others=unused)
            return {parts: (name, superclass[name]) for parts, name in fine.items()}
        except DataError as error:
            errors.append(error)
    raise errors[all(len(names) > 1 for names in named.values())]


def _empty_folders(root: Path, pictures: list[Path]) -> list[str]:
    holding = {
        parent
        for folder in {file.parent for file in pictures}
        for parent in (folder, *folder.parents)
    }
    return sorted(
        entry.path
        for folder in holding
        if folder.is_relative_to(root)
        for entry in os.scandir(folder)
        if entry.is_dir() and paths.is_visible(entry.name) and Path(entry.path) not in holding
    )
