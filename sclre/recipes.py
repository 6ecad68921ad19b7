"""Recipes say how one model is trained; profiles, which data, recipe and seeds notebooks use."""

from dataclasses import dataclass, field
from typing import Any

Settings = dict[str, Any]
PAPER_EPOCHS = 200


@dataclass(frozen=True)
class Recipe:
    """Changes to Config's defaults, which are the paper's settings."""

    version: int  # part of every key: raise it when the same settings would train another model
    settings: Settings = field(default_factory=dict)
    by_method: dict[str, Settings] = field(default_factory=dict)
    for_named_datasets: Settings = field(default_factory=dict)


# What SCLRE needs to learn in a few epochs.
_SHORT_RUN: Settings = {
    "schedule": "linear",
    "temperature": 0.2,
    "contrastive_scale": "mean",
    "attention_gain": 2.0,
    "logit_scale": 8.0,
    "projection_width": 256,
}

_FROM_SCRATCH: Settings = {
    "batch_size": 256,
    "optimizer": "muon",
    "momentum": 0.8,
    **_SHORT_RUN,
    "colour": False,
    "pretrain_epochs": 3,
    "pretrain_lr": 0.05,
    "freeze_encoder": False,
    "flip_average": True,
}

RECIPES = {
    "paper": Recipe(1),
    "released": Recipe(
        1,
        {
            "image_size": 64,
            "fixed_copies": 2,
            "contrastive_scale": "pairs",
            "anchor_cosine": 0.29,
            "classifier_layers": 4,
        },
    ),
    "fast": Recipe(
        1,
        {"backbone": "small", "epochs": 6, "lr": 0.04, "head_lr": 0.002, **_FROM_SCRATCH},
        # Each method's best trial in notebooks/tuning.ipynb.
        {
            "baseline": {"head_lr": 0.001},
            "supcon": {"temperature": 0.1},
            "sclre": {"head_lr": 0.0005},
        },
    ),
    "best": Recipe(
        1,
        {
            **_FROM_SCRATCH,
            "backbone": "deep",
            "epochs": 40,
            "batch_size": 512,
            "lr": 0.03,
            "head_lr": 0.001,
            "shift": 4,
            "cutout": 8,
            "smoothing": 0.1,
        },
    ),
    "pretrained": Recipe(
        1,
        {
            "backbone": "vit_small_patch14_dinov2.lvd142m",
            "image_size": 224,
            "epochs": 10,
            "batch_size": 128,
            "optimizer": "muon",  # which is AdamW alone where there are no filters
            "head_lr": 0.008,
            **_SHORT_RUN,
            "flip": False,
            "colour": False,
        },
        # SCLRE's best trial in notebooks/pretrained.ipynb. Folders of photos are far smaller.
        for_named_datasets={"projection_width": 2048, "head_lr": 0.002, "batch_size": 256},
    ),
}


@dataclass(frozen=True)
class Profile:
    recipe: str
    seeds: tuple[int, ...]
    settings: Settings = field(default_factory=dict)
    real_data: bool = True

    def dataset(self, superclasses: int) -> str:
        return f"{'cifar100' if self.real_data else 'digits'}-{superclasses}"


PROFILES = {
    "demo": Profile("fast", (0,), {"width": 16, "epochs": 3, "bank_size": 256}, real_data=False),
    "cpu": Profile("fast", (0,)),
    "paper": Profile("paper", (0, 1, 2)),
}
