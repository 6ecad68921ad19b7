"""The settings of one run. docs/settings.md describes each."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from sclre.data.manifest import is_folder, manifest_of
from sclre.errors import SettingsError, unknown
from sclre.recipes import RECIPES
from sclre.registry import BACKBONES, METHODS


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed, not true or false")
    return value


Int = Annotated[int, BeforeValidator(_not_boolean)]
Float = Annotated[float, BeforeValidator(_not_boolean)]

PHOTOS = "<photos>"  # what a saved model has for its folder, which may be gone when it is loaded


class Config(BaseModel):
    """What is not given comes from the dataset's manifest, the recipe, then the defaults below.

    Keys leave out settings that have these defaults, so that a new setting does not orphan stored
    runs. The defaults themselves must therefore never change.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    dataset: str = "cifar100-4"
    groups: Path | None = None
    method: str = "sclre"
    recipe: str = "fast"
    seed: Int = Field(0, ge=0, lt=2**32)

    backbone: str = "resnet50"
    stem: Literal["3x3", "imagenet"] = "3x3"
    width: Int = Field(64, ge=4, le=1024)
    image_size: Int = Field(32, ge=8, le=512)
    projection_width: Int = Field(512, ge=1)
    attention_gain: Float | None = Field(None, gt=0)
    logit_scale: Float = Field(1.0, gt=0)
    classifier_layers: Int = Field(1, ge=1, le=4)

    alpha: Float = Field(0.5, ge=0, le=1)
    lambda_: Float = Field(0.2, ge=0, le=1)
    temperature: Float = Field(0.5, gt=0)
    contrastive_scale: Literal["mean", "sum", "pairs"] = "sum"
    anchor_cosine: Float | None = Field(None, ge=0, lt=1)

    epochs: Int = Field(200, ge=1)
    batch_size: Int = Field(64, ge=2)
    batching: Literal["random", "balanced", "same"] = "random"
    optimizer: Literal["sgd", "muon"] = "sgd"
    lr: Float = Field(0.001, gt=0)
    head_lr: Float = Field(0.001, gt=0)
    momentum: Float = Field(0.9, ge=0, lt=1)
    schedule: Literal["constant", "linear", "cosine"] = "constant"

    flip: bool = True
    shift: Int = Field(0, ge=0)
    colour: bool = True
    fixed_copies: Int = Field(0, ge=0)

    pretrain_epochs: Int = Field(200, ge=1)
    pretrain_lr: Float = Field(0.001, gt=0)
    freeze_encoder: bool = True

    held_out: Float = Field(0.0, ge=0, lt=1)
    imbalance: Float = Field(1.0, ge=1)

    bank_size: Int = Field(1024, ge=1)
    flip_average: bool = False
    score_test: bool = True
    track_test: bool = False

    cutout: Int = Field(0, ge=0)
    depth: Int = Field(1, ge=0, le=8)
    smoothing: Float = Field(0.0, ge=0, lt=1)
    mixup: Float = Field(0.0, ge=0, le=0.5)
    self_supervision: Float = Field(0.0, ge=0)
    averaging: Float = Field(0.0, ge=0, le=1)

    def __init__(self, **given: Any) -> None:
        given = {setting_name(name): value for name, value in given.items()}
        dataset = given["dataset"] = str(given.get("dataset", "cifar100-4"))
        folder = dataset == PHOTOS or is_folder(dataset)
        if folder:
            given.setdefault("recipe", "pretrained")
        named = {name: given.get(name, Config.model_fields[name].default) for name in _NAMED}
        for name, valid in (("recipe", RECIPES), ("method", METHODS)):
            _check_choice(name, named[name], valid)
        recipe, family = RECIPES[named["recipe"]], METHODS[named["method"]].family
        of_dataset = {} if folder else recipe.for_named_datasets
        if not folder and named["recipe"] != "pretrained":
            of_dataset = of_dataset | manifest_of(dataset).settings
        try:
            super().__init__(
                **recipe.settings | recipe.by_method.get(family, {}) | of_dataset | given
            )
        except ValidationError as error:
            raise SettingsError(explain(error)) from None
        if self.recipe != "pretrained":  # whose backbones are timm's
            _check_choice("backbone", self.backbone, BACKBONES)
        elif unusable := [name for name in _FOR_PIXELS if getattr(self, name)]:
            raise SettingsError(f"{unusable[0]} does not apply under the pretrained recipe.")
        elif METHODS[self.method].pretrained:
            raise SettingsError(f"{self.method} trains the encoder, which this recipe freezes.")
        if self.track_test and not self.score_test:
            raise SettingsError("track_test=True contradicts score_test=False.")
        object.__setattr__(self, "__pydantic_fields_set__", set(given))

    def replace(self, **changes: Any) -> Self:
        """A checked copy. Settings that were never given follow the new recipe or method."""
        return type(self)(**self.model_dump(exclude_unset=True) | changes)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        return self.replace(**update or {})  # pydantic's own skips validation

    @property
    def reconstructed(self) -> bool:
        """Whether the grouping is our guess at one that the authors did not publish."""
        return (
            self.groups is None and manifest_of(self.dataset).datasets[self.dataset].reconstructed
        )

    @property
    def decoded_size(self) -> int:
        """A frozen encoder sees each image once, so small ones are enlarged only as it reads."""
        side = manifest_of(self.dataset).side if self.recipe == "pretrained" else None
        return min(self.image_size, side or self.image_size)

    @property
    def has_users_code(self) -> bool:
        entries = (METHODS[self.method].loss, BACKBONES.get(self.backbone, ""))
        return not all(isinstance(entry, str) for entry in entries)

    def changed_settings(self) -> dict[str, Any]:
        """All that differs from the defaults, less the path of the groups file."""
        return self.model_dump(exclude_defaults=True, exclude={"groups"})


_NAMED = ("method", "recipe")
_FOR_PIXELS = (
    *("flip", "shift", "colour", "cutout", "flip_average", "fixed_copies"),
    "self_supervision",
)


def grid(config: Config, **axes: Any) -> list[Config]:
    """`config` with every combination of the axes' values. A lone value is an axis of one."""
    values = [as_list(axis) for axis in axes.values()]
    if not all(values):
        raise SettingsError(f"Every axis of a grid needs a value: {axes}.")
    combinations = itertools.product(*values)
    return [config.replace(**dict(zip(axes, chosen, strict=True))) for chosen in combinations]


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def setting_name(name: str, others: Iterable[str] = ()) -> str:
    name = "lambda_" if name == "lambda" else name  # a keyword in Python
    valid = [*Config.model_fields, *others]
    _check_choice("setting", name, valid)
    return name


def explain(error: ValidationError) -> str:
    faults = [f"{fault['loc'][0]}={fault['input']!r}: {fault['msg']}." for fault in error.errors()]
    return "Invalid setting " + " ".join(faults)


def _check_choice(kind: str, name: object, valid: Iterable[str]) -> None:
    if name not in list(valid):
        raise unknown(kind, name, valid)
