"""The methods and backbones that a Config can name. Built-in ones are imported on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal, get_args

from sclre.errors import SettingsError, unknown

Head = Literal["linear", "projection", "attention", "residual", "probe"]


@dataclass(frozen=True)
class Method:
    loss: str | Callable[..., Any]
    head: Head
    family: str = ""  # the method whose tuned settings a variant shares
    fine_labels: bool = False
    pretrained: bool = False

    @property
    def attends(self) -> bool:
        return self.head in ("attention", "residual")


_LOSSES, _NETS = "sclre.training.objectives:", "sclre.backbones:"
METHODS = {
    "baseline": Method(_LOSSES + "cross_entropy", "linear", "baseline"),
    "supcon": Method(_LOSSES + "supcon", "probe", "supcon"),
    "simclr": Method(_LOSSES + "cross_entropy", "linear", "simclr", pretrained=True),
    "sclre": Method(_LOSSES + "sclre", "attention", "sclre"),
    "sclre-identity": Method(_LOSSES + "sclre", "projection", "sclre"),
    "sclre-residual": Method(_LOSSES + "sclre", "residual", "sclre"),
    "baseline-projection": Method(_LOSSES + "cross_entropy", "projection", "baseline"),
    "baseline-fine": Method(_LOSSES + "cross_entropy", "linear", "baseline", fine_labels=True),
}
BACKBONES: dict[str, str | Callable[..., Any]] = {
    "small": _NETS + "small_net",
    "deep": _NETS + "deep_net",
    **{f"resnet{depth}": _NETS + "resnet" for depth in (18, 34, 50, 101, 152)},
}
_BUILT_IN = {*METHODS, *BACKBONES}


def register_method(name: str, loss: Callable[..., Any], head: Head = "attention") -> None:
    """Make `Config(method=name)` train with `loss(output, labels, config)`, a scalar tensor.

    `output` is a `sclre.model.Output`. The method starts from the baseline's tuned settings if its
    head is "linear", and from SCLRE's otherwise.
    """
    _check(name, loss)
    if head not in get_args(Head):
        raise unknown("head", head, get_args(Head))
    METHODS[name] = Method(loss, head, "baseline" if head == "linear" else "sclre")


def register_backbone(name: str, build: Callable[..., Any]) -> None:
    """Make `Config(backbone=name)` use `build(config)`: a module from (N, 3, H, W) to (N, D)."""
    _check(name, build)
    BACKBONES[name] = build


def resolve(entry: str | Callable[..., Any]) -> Callable[..., Any]:
    return resolve_name(entry) if isinstance(entry, str) else entry


def _check(name: str, function: object) -> None:
    if name in _BUILT_IN:
        raise SettingsError(f"{name!r} is built in. Register yours under another name.")
    if not callable(function):
        raise SettingsError(f"{name!r} needs a function or a class, not {function!r}.")
