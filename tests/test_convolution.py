import pytest
import torch
from torch.nn import functional as F

from sclre import hardware
from sclre.training.convolution import Conv2d, winograd


@pytest.mark.parametrize("count", [1, 35])  # 35 maps of 16 x 16 fill more than one chunk
@pytest.mark.parametrize("side", [2, 3, 4, 7, 8, 15, 16])
def test_winograd_is_the_direct_convolution_in_value_and_gradient(side, count):
    x = torch.randn(count, 5, side, side, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(7, 5, 3, 3, dtype=torch.float64, requires_grad=True)
    found, expected = winograd(x, weight), F.conv2d(x, weight, padding=1)
    torch.testing.assert_close(found, expected)
    back = torch.randn_like(expected)
    gradients = [torch.autograd.grad(y, (x, weight), back) for y in (found, expected)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("shape", [(8, 8), (8, 4), (7, 7), (1, 1)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bias": True},
        {"stride": 2},
        {"groups": 2},
        {"dilation": 2, "padding": 2},
        {"padding_mode": "circular"},
    ],
)
def test_every_route_gives_torchs_result(shape, options):
    layer = Conv2d(32, 32, 3, **{"padding": 1, "bias": False} | options)
    x = torch.randn(3, 32, *shape)
    torch.testing.assert_close(layer(x), torch.nn.Conv2d.forward(layer, x), atol=2e-5, rtol=0)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("side", [1, 2, 3])
def test_convolutions_on_tiny_maps_have_the_right_gradient(side, stride):
    layer = Conv2d(512, 512, 3, stride, 1).to(hardware.device(), memory_format=torch.channels_last)
    x = (
        torch.randn(62, 512, side, side)
        .to(layer.weight)
        .contiguous(memory_format=torch.channels_last)
    )
    exact = F.conv2d(x, layer.weight, layer.bias, stride, 1)
    expected = torch.autograd.grad(exact.square().sum(), layer.weight)[0]
    for bits in range(10, 23):  # so that reading uninitialised memory shows
        torch.full((2**bits,), torch.nan)
    with hardware.autocast():
        found = torch.autograd.grad(layer(x).float().square().sum(), layer.weight)[0]
    assert (found - expected).norm() < 0.02 * expected.norm()
