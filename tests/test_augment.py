import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torchvision.transforms.v2 import functional as tv

from sclre import Config
from sclre.data.augment import NOISE, augment, normalise
from sclre.data.batches import epoch_batches

IMAGE = torch.randint(80, 170, (1, 3, 8, 8), generator=torch.Generator().manual_seed(0)).byte()


def noise_with(columns):
    noise = torch.full((1, NOISE), 0.5)
    for column, value in columns.items():
        noise[0, column] = value
    return noise


@pytest.mark.parametrize(
    "transform", [{"flip": True}, {"shift": 2}, {"crop": True}, {"colour": True}, {"cutout": 3}]
)
def test_each_image_gets_its_own_transform(transform):
    noise = torch.rand(16, NOISE, generator=torch.Generator().manual_seed(0))
    together = augment(IMAGE.expand(16, -1, -1, -1), noise, **transform)
    alone = torch.cat([augment(IMAGE, row[None], **transform) for row in noise])
    torch.testing.assert_close(together, alone)
    assert len(together.flatten(1).unique(dim=0)) > 1


def test_shift_is_a_crop_of_the_padded_image():
    padded = F.pad(IMAGE.float(), (2, 2, 2, 2), mode="replicate")
    shifted = augment(IMAGE, noise_with({1: 0.0, 2: 0.99}), shift=2)
    torch.testing.assert_close(shifted, normalise(padded[..., :8, 4:]))


def test_cutout_blanks_one_square_which_may_overhang():
    expected = normalise(IMAGE)
    expected[..., :2, 2:6] = 0
    torch.testing.assert_close(augment(IMAGE, noise_with({3: 0.0, 4: 0.5}), cutout=4), expected)


def test_the_largest_crop_is_the_image():
    torch.testing.assert_close(augment(IMAGE, noise_with({3: 1.0}), crop=True), normalise(IMAGE))


@pytest.mark.parametrize(
    ("columns", "reference"),
    [
        ({5: 1.0}, lambda image: tv.adjust_brightness(image, 1.4)),
        ({6: 0.0}, lambda image: tv.adjust_contrast(image, 0.6)),
        ({7: 1.0}, lambda image: tv.adjust_saturation(image, 1.4)),
        ({10: 0.0}, lambda image: tv.rgb_to_grayscale(image, 3)),
        ({5: 1.0, 9: 0.9}, lambda image: image),
    ],
)
def test_colour_agrees_with_torchvision(columns, reference):
    expected = normalise(255 * reference(IMAGE / 255))
    torch.testing.assert_close(
        augment(IMAGE, noise_with(columns), colour=True), expected, atol=2e-3, rtol=0
    )


@given(st.integers(2, 300), st.integers(2, 64))
def test_an_epoch_shows_each_image_once_and_never_one_alone(count, batch_size):
    batches = [b for b, _ in epoch_batches(Config(batch_size=batch_size), torch.zeros(count), 0)]
    assert torch.cat(batches).sort().values.tolist() == list(range(count))
    assert all(2 <= len(batch) <= max(3, batch_size) for batch in batches)


def test_the_strategies_of_figure_3():
    labels = torch.tensor([0] * 300 + [1] * 59 + [2])

    def counts(batching):
        batches = epoch_batches(Config(batch_size=30, batching=batching), labels, 0)
        return np.array([labels[batch].bincount(minlength=3).tolist() for batch, _ in batches])

    assert ((counts("same") > 0).sum(1) == 1).all() and counts("same").sum(0)[0] == 300
    assert (counts("balanced") == 10).all()
    assert counts("random").sum(0).tolist() == [300, 59, 1]


def noise_by_image(config, epoch):
    indices, noise = map(
        torch.cat, zip(*epoch_batches(config, torch.zeros(50), epoch), strict=True)
    )
    return noise[(indices + noise[:, 0, 1].double()).argsort(), 0]


def test_flips_alternate_and_fixed_copies_repeat():
    first, second = (noise_by_image(Config(), epoch) for epoch in (0, 1))
    assert ((first[:, 0] < 0.5) != (second[:, 0] < 0.5)).all()
    assert not torch.equal(first[:, 1:], second[:, 1:])
    first, second = (noise_by_image(Config(recipe="released"), epoch) for epoch in (0, 1))
    assert len(first) == 100 and torch.equal(first, second)
