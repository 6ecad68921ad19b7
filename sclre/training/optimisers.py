"""The paper's SGD, Muon with AdamW for short runs, and weight averaging."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer

from sclre import hardware
from sclre.config import Config
from sclre.model import Network

_DECAY_SHARE = 0.6  # of the steps
_NORM_LR = 0.01  # for the backbone's batch norms and biases


class Muon(Optimizer):
    """Nesterov momentum, orthogonalised (Jordan et al. 2024), on filters kept at unit mean norm.

    torch.optim.Muon takes no convolutions, and computes in bf16 even where that is emulated.
    """

    def __init__(self, filters: Iterable[nn.Parameter], lr: float, momentum: float) -> None:
        super().__init__(filters, {"lr": lr, "momentum": momentum})
        self.dtype = torch.bfloat16 if hardware.precision() == "bf16" else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                state = self.state[weight]
                if not state:
                    state["velocity"] = torch.zeros_like(weight)
                torch.add(
                    weight.grad, state["velocity"], alpha=group["momentum"], out=state["velocity"]
                )
                ahead = weight.grad.add(state["velocity"], alpha=group["momentum"])
                ahead = ahead.permute(0, 2, 3, 1)  # channels last: flattening copies nothing
                update = orthogonalised(ahead.flatten(1).to(self.dtype)).reshape(ahead.shape)
                weight.mul_(len(weight) ** 0.5 / weight.norm().clamp(min=1e-7))
                update, lr = update.permute(0, 3, 1, 2), group["lr"]
                if isinstance(lr, Tensor):
                    weight.addcmul_(update, lr, value=-1)
                else:
                    weight.add_(update, alpha=-lr)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Three Newton-Schulz steps, which push the singular values toward 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(3):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(
            gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix


class Average(Optimizer):
    """A running mean of tensors, mostly over the latest `share` of the steps so far."""

    def __init__(self, tensors: Iterable[Tensor], share: float) -> None:
        super().__init__(tensors, {"share": share})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        clock = self.state[group["params"][0]]
        if not clock:
            clock["steps"] = group["params"][0].new_zeros(())
            for tensor in group["params"]:
                self.state[tensor]["mean"] = tensor.clone()
        weight = 1 / (1 + group["share"] * clock["steps"])
        for tensor in group["params"]:
            self.state[tensor]["mean"].lerp_(tensor, weight)
        clock["steps"] += 1

    @torch.no_grad()
    def adopt(self) -> None:
        for tensor, state in self.state.items():
            tensor.copy_(state["mean"])


def build_optimisers(network: Network, config: Config) -> list[Optimizer]:
    trained = {name: p for name, p in network.named_parameters() if p.requires_grad}
    optimisers: list[Optimizer]
    on_gpu = hardware.device().type == "cuda"
    if config.optimizer == "sgd":
        optimisers = [SGD(trained.values(), config.lr, config.momentum, fused=on_gpu or None)]
    else:
        filters = [name for name, p in trained.items() if p.ndim == 4]
        norms = [
            name for name, p in trained.items() if p.ndim == 1 and name.startswith("backbone.")
        ]
        rest = [name for name in trained if name not in filters + norms]
        groups = [
            {"params": [trained[name] for name in names], "lr": lr}
            for names, lr in ((norms, _NORM_LR), (rest, config.head_lr))
        ]
        optimisers = [
            AdamW(groups, betas=(0.8, 0.95), weight_decay=0, fused=True, capturable=on_gpu)
        ]
        if filters:
            optimisers.append(Muon([trained[name] for name in filters], config.lr, config.momentum))
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["initial_lr"] = group["lr"]
            if on_gpu:  # a CUDA graph would keep a number as it was when recorded
                group["lr"] = torch.tensor(group["lr"], device=hardware.device())
    if config.averaging:
        statistics = [t for name, t in network.named_buffers() if ".running_" in name]
        optimisers.append(Average([*trained.values(), *statistics], config.averaging))
    return optimisers


def set_rates(optimisers: list[Optimizer], config: Config, progress: float) -> None:
    """`progress` runs from 0 to 1. The linear schedule holds the rate, then lowers it to zero."""
    factor = {
        "constant": 1,
        "linear": min(1, (1 - progress) / _DECAY_SHARE),
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
    }[config.schedule]
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            if isinstance(group.get("lr"), Tensor):
                group["lr"].fill_(group["initial_lr"] * factor)
            elif "lr" in group:
                group["lr"] = group["initial_lr"] * factor
