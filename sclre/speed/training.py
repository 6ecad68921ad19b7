"""An epoch of the `paper` recipe, to set beside the plain network's."""

from sclre.config import Config
from sclre.data.manifest import grouping
from sclre.speed.plain_resnet import BATCH, epoch_seconds
from sclre.training.cost import random_batch
from sclre.training.stages import supervised_trainer


def paper_epoch() -> float:
    """The whole step: augmentation, attention, three losses and SGD. Compiling is left out."""
    config = Config(recipe="paper")
    trainer, batch = supervised_trainer(config, grouping(config.dataset)), random_batch(config, BATCH)
    trainer.compile(BATCH)
    return epoch_seconds(lambda: trainer.step(*batch))
