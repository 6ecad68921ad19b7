import pytest
import torch

import sclre
from sclre import hardware, registry
from sclre.data.augment import NOISE
from sclre.data.manifest import grouping
from sclre.data.splits import load_splits
from sclre.training import stages
from sclre.training.networks import fit_whitening
from sclre.training.optimisers import set_rates

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
EVERYTHING = {"shift": 1, "cutout": 3, "colour": True, "flip": True, "mixup": 0.2}
EVERYTHING |= {"backbone": "deep", "self_supervision": 0.5, "averaging": 0.1, "smoothing": 0.1}


def prepared(config, label_free=False):
    """A trainer, and twelve batches of two sizes."""
    train = load_splits(config, hardware.device()).train
    if label_free:
        trainer = stages.label_free_trainer(config)
    else:
        trainer = stages.supervised_trainer(config, grouping(config.dataset))
    fit_whitening(trainer.network, train.images)
    with hardware.seeded(0):
        picks = [torch.randperm(len(train))[: 32 - step % 2].cuda() for step in range(12)]
        noises = [torch.rand(len(pick), 2, NOISE).cuda() for pick in picks]
    batches = [(train.images[p], train.labels[p], n) for p, n in zip(picks, noises, strict=True)]
    return trainer, batches


def losses_and_weights(step, trainer, batches):
    losses = []
    for number, batch in enumerate(batches):
        set_rates(trainer.optimisers, trainer.config, number / len(batches))
        losses.append(step(*batch))
    return torch.stack(losses), trainer.network.state_dict()


@pytest.mark.parametrize(
    "settings",
    [
        *({"method": method} for method in registry.METHODS),
        {"optimizer": "sgd", "lr": 0.01},
        EVERYTHING,
    ],
)
def test_a_replayed_step_is_the_plain_step(tiny, settings):
    config = tiny.replace(**settings)
    graphed, plain = (prepared(config, config.method == "simclr") for _ in range(2))
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        torch.testing.assert_close(
            losses_and_weights(graphed[0].step, *graphed),
            losses_and_weights(plain[0]._update, *plain),
        )


def test_a_step_never_waits_for_the_gpu(tiny):
    trainer, batches = prepared(tiny.replace(**EVERYTHING))
    losses_and_weights(trainer.step, trainer, batches)
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses, _ = losses_and_weights(trainer.step, trainer, batches)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses.isfinite().all()


def test_a_compiled_backbone_trains_alike(tiny):
    config = tiny.replace(optimizer="sgd", lr=0.01, method="baseline")
    compiled, plain = prepared(config), prepared(config)
    compiled[0].compile(32)
    found, expected = (losses_and_weights(t.step, t, b)[0] for t, b in (compiled, plain))
    assert not torch.equal(found, expected)  # its rounding differs
    torch.testing.assert_close(found, expected, rtol=0.03, atol=0)


def test_a_loss_that_reads_a_value_still_trains(tiny, monkeypatch):
    def loss(output, labels, config):
        return torch.nn.functional.cross_entropy(output.logits, labels) * min(
            1, labels.max().item()
        )

    monkeypatch.setitem(registry.METHODS, "reads", registry.Method(loss, "linear", "baseline"))
    assert sclre.train(tiny.replace(method="reads", epochs=4)).accuracy > 85
