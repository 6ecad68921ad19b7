"""The photos that the notebooks use when they are given none."""

from typing import Any

from sclre import paths
from sclre.data.readers import digits
from sclre.errors import DataAbsent


def example(real_data: bool) -> dict[str, Any]:
    """Settings for Config: refuse26 from the data root, or the digits from scratch."""
    if real_data:
        folder = paths.data_root() / "refuse26"
        if not (folder / "photos").is_dir():
            raise DataAbsent(
                f"There is no {folder / 'photos'}. Set `dataset` to a folder of photos."
            )
        return {"dataset": folder / "photos", "groups": folder / "bins.csv"}
    folder = paths.cache_root() / "examples" / "digits"
    if not folder.exists():
        with paths.staged(folder) as draft:
            digits.write_folders(draft)
    shrunk = {"recipe": "fast", "image_size": 16, "width": 16, "epochs": 8, "shift": 0}
    files = {"dataset": folder, "groups": paths.MANIFESTS / "groups" / "digits-3.csv"}
    return files | shrunk | {"flip": False, "flip_average": False}
