"""What identifies a run: its settings, the label map, the data, the recipe's version, its code."""

from sclre.config import Config
from sclre.data import cache
from sclre.data.manifest import grouping, manifest_of
from sclre.errors import NoClassifier
from sclre.recipes import RECIPES
from sclre.registry import BACKBONES, METHODS
from sclre.runs import store
from sclre.runs.source import describe

_READ_BY_LABEL_FREE_STAGE = {
    *("recipe", "seed", "backbone", "stem", "width", "image_size", "projection_width", "flip"),
    *("pretrain_epochs", "pretrain_lr", "head_lr", "batch_size", "optimizer", "momentum"),
    *("schedule", "temperature", "held_out", "imbalance", "depth"),
}


def data_fingerprint(config: Config) -> str:
    return cache.fingerprint(manifest_of(config.dataset), config.decoded_size)


def run_key(config: Config, fingerprint: str) -> str:
    method = METHODS[config.method]
    if config.alpha == 1 and method.loss == METHODS["sclre"].loss:
        raise NoClassifier("alpha=1 leaves out the cross-entropy, so no classifier is trained.")
    identity = {
        "settings": config.changed_settings(),
        "groups": grouping(config.dataset, config.groups),
        "method": _users_code(method.loss) and [_users_code(method.loss), method.head],
    }
    return store.key_of(identity | _shared(config, fingerprint))


def label_free_key(config: Config, fingerprint: str) -> str:
    """The same for every grouping, unless the grouping decides which images are trained on."""
    settings = config.model_dump(include=_READ_BY_LABEL_FREE_STAGE, exclude_defaults=True)
    thinned = config.held_out or config.imbalance > 1
    groups = grouping(config.dataset, config.groups) if thinned else None
    return store.key_of({"label_free": settings, "groups": groups} | _shared(config, fingerprint))


def features_key(config: Config, fingerprint: str) -> str:
    """Of a frozen encoder's features, which every grouping, method and seed shares."""
    identity = {"features": [config.backbone, config.image_size]}
    return store.key_of(identity | _shared(config, fingerprint))


def _shared(config: Config, fingerprint: str) -> dict[str, object]:
    return {
        "data": fingerprint,
        "version": RECIPES[config.recipe].version,
        "backbone": _users_code(BACKBONES.get(config.backbone, "")),
    }


def _users_code(entry: object) -> object:
    return None if isinstance(entry, str) else describe(entry)
