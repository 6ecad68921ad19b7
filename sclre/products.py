"""Matrix products at full speed on any processor."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def product(large: Tensor, columns: Tensor) -> Tensor:
    """large @ columns, as a 1 x 1 convolution over an image with a pixel for each row.

    torch gives convolutions to oneDNN and products to MKL, which on AMD can be a third as fast. The
    stride skips nothing in an image one pixel high; without one, a lone thread gets MKL again.
    """
    if large.dtype == torch.float64 or large.is_cuda:  # not oneDNN's
        return large @ columns
    image = large[None, None].permute(0, 3, 1, 2)
    return F.conv2d(image, columns.T[..., None, None], stride=(2, 1))[0, :, 0].T


def swap_class(network: nn.Module, old: type[nn.Module], new: type[nn.Module]) -> None:
    """Give those layers a faster `forward`. Their weights and names stay."""
    for module in network.modules():
        if type(module) is old:
            module.__class__ = new


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        outputs = product(inputs.reshape(-1, self.in_features), self.weight.T)
        if self.bias is not None:
            outputs += self.bias
        return outputs.reshape(*inputs.shape[:-1], self.out_features)
