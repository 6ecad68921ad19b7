"""The same convolutions as torch's, by shorter routes where there is one."""

import functools
import math

import torch
from torch import Tensor, nn

_POINTS = (0.0, 1.0, -1.0, 0.5, -2.0)  # of interpolation; these keep the rounding error small
# These fill their tiles, or nearly. On larger maps the transforms cost more than they save.
_SIDES = (2, 3, 4, 7, 8, 15, 16)
_MIN_CHANNELS = 32
_CHUNK_PIXELS = 8192  # what is transformed at once stays in the CPU's cache


class Conv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        centre = tuple(side // 2 for side in self.kernel_size)
        plain = self.padding == centre and self.dilation == (1, 1) and self.padding_mode == "zeros"
        if plain and input.shape[2:] == (1, 1) and all(side % 2 for side in self.kernel_size):
            # Only the centre meets data. For a strided kernel larger than the map, the CPU's bf16
            # routine also returns uninitialised memory as the weights' gradient (torch 2.14).
            weight = self.weight[:, :, centre[0], centre[1], None, None]
            return nn.functional.conv2d(input, weight, self.bias, groups=self.groups)
        if plain and self._gains_from_winograd(input):
            return winograd(input, self.weight)
        return super().forward(input)

    def _gains_from_winograd(self, input: Tensor) -> bool:
        """Only in training: scoring keeps the direct sum, which rounds less."""
        return (
            self.training
            and input.is_cpu
            and not torch.is_autocast_enabled("cpu")
            and (self.kernel_size, self.stride, self.groups) == ((3, 3), (1, 1), 1)
            and self.bias is None
            and min(self.in_channels, self.out_channels) >= _MIN_CHANNELS
            and input.shape[-1] == input.shape[-2] in _SIDES
        )


def winograd(images: Tensor, weight: Tensor) -> Tensor:
    """A padded 3 x 3 convolution in a quarter of the multiplications (Lavin and Gray 2016)."""
    side, (outputs, inputs) = images.shape[-1], weight.shape[:2]
    of_filter, of_map, to_map = (matrix.to(images) for matrix in _transforms(side))
    points = math.isqrt(len(of_filter))
    filters = (of_filter @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(points, 1, -1)
    filters = filters.expand(-1, len(of_map) // points, -1).reshape(-1, inputs, outputs)
    results = []
    for chunk in images.permute(0, 2, 3, 1).split(_CHUNK_PIXELS // side**2):
        x = _along_both_axes(of_map, chunk.permute(1, 2, 0, 3))
        y = _along_both_axes(to_map, x.view(len(filters), -1, inputs).bmm(filters))
        results.append(y.view(side, side, -1, outputs).permute(2, 0, 1, 3))
    return torch.cat(results).permute(0, 3, 1, 2)


def _along_both_axes(matrix: Tensor, squares: Tensor) -> Tensor:
    after, before = matrix.shape
    rows = matrix @ squares.reshape(before, -1)
    return matrix.expand(after, -1, -1).bmm(rows.view(after, before, -1))


@functools.cache
def _transforms(side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Toom-Cook's matrices: for a filter, for a line of the map, and back to that line."""
    tile = min(side, 4)
    tiles = math.ceil(side / tile)
    finite = torch.tensor(_POINTS[: tile + 1], dtype=torch.float64)

    def evaluation(terms: int) -> Tensor:
        return torch.cat([torch.linalg.vander(finite, N=terms), torch.eye(terms)[-1:]])

    padded = torch.eye(tile * tiles + 2, dtype=torch.float64)[:, 1 : side + 1]
    windows = padded.unfold(0, tile + 2, tile)
    of_map = torch.einsum("wp,tsw->pts", evaluation(tile + 2).inverse(), windows).flatten(0, 1)
    pixels = torch.eye(tile * tiles, dtype=torch.float64)[:side].view(side, tiles, tile)
    to_map = torch.einsum("pw,stw->spt", evaluation(tile), pixels).flatten(1)
    return torch.kron(evaluation(3), evaluation(3)), of_map, to_map
