"""Prints the seconds of an epoch of the `paper` recipe, to set beside the plain network's.

It times the whole step: augmentation, attention, three losses and SGD. Compiling is left out.
"""

from sclre.config import Config
from sclre.data.manifest import grouping
from sclre.speed.plain_resnet import BATCH, epoch_seconds
from sclre.training.cost import random_batch
from sclre.training.stages import supervised_trainer

if __name__ == "__main__":
    config = Config(recipe="paper")
    trainer = supervised_trainer(config, grouping(config.dataset))
    batch = random_batch(config, BATCH)
    trainer.compile(BATCH)
    print(epoch_seconds(lambda: trainer.step(*batch)))
