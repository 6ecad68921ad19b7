"""Superclass Learning with Representation Enhancement (Gan et al., CVPR 2023), replicated."""

from importlib import import_module
from typing import Any

# Names are imported on first use, so that `sclre --help` does not wait for torch.
_HOMES = {
    "Config": "config",
    "grid": "config",
    "Experiment": "experiment",
    "SharingExperiment": "experiment",
    "Run": "api",
    "load": "dispatch",
    "train": "dispatch",
    "check": "photos.survey",
    "evaluate": "photos.evaluation",
    "train_all": "batch",
    "register_backbone": "registry",
    "register_method": "registry",
}
_MODULES = ("backbones", "errors", "losses", "model", "sharing")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"sclre.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"sclre.{name}")
    raise AttributeError(f"module 'sclre' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, *_MODULES]
