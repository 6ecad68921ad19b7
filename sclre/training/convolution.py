"""The same convolutions as torch's, by shorter routes where there is one."""

import functools

import torch
from torch import Tensor, nn

_POINTS = (0.0, 1.0, -1.0, 0.5, -2.0)  # of interpolation; these keep the rounding error small
_SIDES = (2, 4, 8, 16)  # on larger maps the transforms cost more than they save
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
    of_filter, of_map, to_tile = (matrix.to(images) for matrix in _transforms(side))
    tile, points = to_tile.shape
    tiles = side // tile
    filters = of_filter @ weight.permute(2, 3, 1, 0).reshape(9, -1)
    filters = filters.view(points, 1, -1).expand(-1, tiles, -1).reshape(-1, inputs, outputs)
    results = []
    for chunk in images.permute(0, 2, 3, 1).split(_CHUNK_PIXELS // side**2):
        x = of_map @ chunk.permute(1, 2, 0, 3).reshape(side, -1)  # rows, then columns
        x = of_map.expand(len(x), -1, -1).bmm(x.view(len(x), side, -1))
        y = to_tile @ x.view(len(filters), -1, inputs).bmm(filters).view(points, -1)
        y = to_tile.expand(side, -1, -1).bmm(y.view(side, points, -1))
        results.append(y.view(tile, tiles, tile, tiles, -1, outputs).permute(4, 1, 0, 3, 2, 5))
    return torch.cat(results).reshape(-1, side, side, outputs).permute(0, 3, 1, 2)


@functools.cache
def _transforms(side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Toom-Cook's matrices: for a filter, for a line of the map, and back to a line of a tile."""
    tile = min(side, 4)
    finite = torch.tensor(_POINTS[: tile + 1], dtype=torch.float64)

    def evaluation(terms: int) -> Tensor:
        return torch.cat([torch.linalg.vander(finite, N=terms), torch.eye(terms)[-1:]])

    windows = torch.eye(side + 2, dtype=torch.float64)[:, 1:-1].unfold(0, tile + 2, tile)
    of_map = torch.einsum("wp,tsw->pts", evaluation(tile + 2).inverse(), windows).flatten(0, 1)
    return torch.kron(evaluation(3), evaluation(3)), of_map, evaluation(tile).T.contiguous()
