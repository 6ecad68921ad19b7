"""A training step as a CUDA graph: one launch, in place of a thousand from Python."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP = 2  # steps of each size; they choose kernels and create the optimisers' state


class Replay:
    """Runs `update(*batch)`, which must do the same work each time and never wait for the GPU."""

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._steps: Counter[int] = Counter()
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, update: Callable[..., Tensor], *batch: Tensor) -> Tensor:
        size = len(batch[0])
        self._steps[size] += 1
        if self._steps[size] <= WARM_UP:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                loss = update(*batch)
            torch.cuda.current_stream().wait_stream(self._stream)
            return loss
        if size not in self._graphs:
            graph, inputs = torch.cuda.CUDAGraph(), [part.clone() for part in batch]
            with torch.cuda.graph(graph, stream=self._stream):
                loss = update(*inputs)
            self._graphs[size] = graph, inputs, loss
        graph, inputs, loss = self._graphs[size]
        for slot, part in zip(inputs, batch, strict=True):
            slot.copy_(part)
        graph.replay()
        return loss.clone()
