"""Labels as tasks: a column of +1 and -1 for each."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sclre.errors import InputError


def as_tasks(labels: Any) -> np.ndarray:
    """Booleans, a column a task: from a name a row, or from binary attributes."""
    try:
        labels = np.asarray(labels)
    except ValueError:
        raise InputError("Each row of the auxiliary labels must have the same length.") from None
    if pd.isna(labels).any():
        raise InputError("The auxiliary labels have missing values.")
    if labels.ndim == 1:
        return labels[:, None] == np.unique(labels)
    if labels.ndim != 2 or not (np.isin(labels, (0, 1)).all() or np.isin(labels, (-1, 1)).all()):
        raise InputError("Attributes must be a matrix of 0 and 1. Threshold continuous ones first.")
    return labels == 1


def of_classes(auxiliary: Any, classes: np.ndarray) -> list[Any]:
    """Each class's superclass or attributes. An array is indexed by the class, an integer."""
    if isinstance(auxiliary, pd.DataFrame | pd.Series):
        auxiliary = dict(zip(auxiliary.index, auxiliary.to_numpy(), strict=True))
    elif not isinstance(auxiliary, Mapping):
        auxiliary = dict(enumerate(auxiliary))
    if missing := [name for name in classes.tolist() if name not in auxiliary]:
        raise InputError(
            f"The auxiliary labels have no row for the classes {missing}. Give a dict or DataFrame "
            "keyed by class; an array's rows are the classes 0, 1, 2 and so on."
        )
    return [auxiliary[name] for name in classes.tolist()]


def signs(main: np.ndarray, *auxiliary: np.ndarray) -> Tensor:
    """The main tasks first. A constant auxiliary task is dropped: its bias alone solves it."""
    varying = [tasks[:, tasks.any(0) & ~tasks.all(0)] for tasks in auxiliary]
    return torch.from_numpy(np.hstack([main, *varying])) * 2.0 - 1
