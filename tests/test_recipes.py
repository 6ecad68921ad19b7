"""What `best` and `pretrained` add to the training loop."""

import numpy as np
import pytest
import torch
from conftest import ENCODER, offline
from torch.nn import functional as F

import sclre
from sclre import hardware, keys
from sclre.data import cache
from sclre.data.augment import normalise
from sclre.data.manifest import grouping, manifest_of
from sclre.losses import nt_xent_loss
from sclre.runs import store
from sclre.training import pretrained, stages
from sclre.training.cost import random_batch
from sclre.training.loop import Trainer
from sclre.training.optimisers import Average

pytestmark = pytest.mark.filterwarnings("ignore::sclre.errors.AtChanceWarning")


@pytest.fixture(autouse=True)
def fp32(own_folders, monkeypatch):
    monkeypatch.setenv("SCLRE_PRECISION", "fp32")


def averaged(values, share):
    tensor = torch.zeros((), dtype=torch.double)
    average = Average([tensor], share)
    for value in values:
        tensor.fill_(value)
        average.step()
    average.adopt()
    return tensor.item()


def test_averaging_weighs_steps_by_a_power_of_their_number():
    values = np.random.default_rng(0).normal(size=50)
    assert averaged(values, 1) == pytest.approx(values.mean())
    assert averaged(values, 0.5) == pytest.approx(np.average(values, weights=range(1, 51)))


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU is not deterministic")
def test_an_interrupted_run_keeps_its_average(tiny, tmp_path, monkeypatch):
    config = tiny.replace(averaging=0.5)
    whole = sclre.train(config).model.network.state_dict()
    last = sclre.train(tiny).model.network.state_dict()
    assert not torch.equal(whole["classifier.0.weight"], last["classifier.0.weight"])
    monkeypatch.setenv("SCLRE_CACHE", str(tmp_path / "interrupted"))
    save = Trainer._save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_save", save_and_stop)
        sclre.train(config)
    resumed = sclre.train(config).model.network.state_dict()
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)


def prepared(config):
    trainer = stages.supervised_trainer(config, grouping(config.dataset))
    with hardware.seeded(0):
        images, labels, noise = random_batch(config, 8)
    stages.fit_whitening(trainer.network, images)
    return trainer, images, labels, noise


def test_mixup_is_cross_entropy_on_mixed_images_and_labels(tiny):
    trainer, images, labels, noise = prepared(tiny.replace(method="baseline", mixup=0.4))
    noise[0, 0, -1] = 0.5
    x, y = normalise(images), F.one_hot(labels, 4).float()
    logits = trainer.network(0.8 * x + 0.2 * x.roll(1, 0)).logits
    expected = F.cross_entropy(logits, 0.8 * y + 0.2 * y.roll(1, 0)).item()
    assert trainer.step(images, labels, noise).item() == pytest.approx(expected, rel=1e-3)


def test_self_supervision_adds_simclrs_loss_between_two_views(tiny):
    trainer, images, labels, noise = prepared(tiny.replace(method="baseline", self_supervision=0.3))
    views = trainer._inputs(images, noise)
    assert torch.allclose(views[:8], normalise(images)) and not torch.allclose(views[8:], views[:8])
    output = trainer.network(views)
    centred = output.features - output.features.mean(0)
    expected = F.cross_entropy(output.logits, torch.cat([labels, labels]))
    expected += 0.3 * nt_xent_loss(centred[:8], centred[8:], tiny.temperature)
    assert trainer.step(images, labels, noise).item() == pytest.approx(expected.item(), rel=1e-3)


@pytest.fixture
def frozen(monkeypatch):
    offline(monkeypatch)
    settings = {"backbone": ENCODER, "image_size": 32, "epochs": 8, "projection_width": 64}
    return sclre.Config(dataset="digits-4", recipe="pretrained", **settings)


def test_a_named_dataset_is_encoded_once_and_its_model_stands_alone(frozen, monkeypatch):
    run = sclre.train(frozen)
    assert run.accuracy > run.record["scores"]["majority_rate"] + 20
    run.save("model")
    data = cache.decoded(manifest_of("digits-4"), frozen.decoded_size)
    found = sclre.load("model").predict(data.pixels[data.rows[data.split == 2]])
    np.testing.assert_allclose(found.confidence, run.predictions.confidence, atol=2e-3)
    monkeypatch.setattr(pretrained, "encode", None)
    other = sclre.train(frozen.replace(dataset="digits-3", method="baseline", seed=1))
    assert other.record["label_free"] == run.record["label_free"]


def test_an_interrupted_encoding_resumes(frozen):
    sclre.train(frozen.replace(epochs=1))
    folder = store.folder_of(keys.features_key(frozen, keys.data_fingerprint(frozen)))
    whole = (folder / pretrained.FEATURES).read_bytes()
    (folder / pretrained.FEATURES).write_bytes(whole[: len(whole) // 2 + 3])
    (folder / "record.json").unlink()
    sclre.train(frozen.replace(epochs=2))
    assert (folder / pretrained.FEATURES).read_bytes() == whole
