"""The training loop of every method. It resumes from the last finished epoch."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._triton import has_triton
from tqdm import tqdm

from sclre import hardware, paths
from sclre.config import Config
from sclre.data.augment import augment
from sclre.data.batches import epoch_batches
from sclre.errors import Diverged
from sclre.losses import nt_xent_loss
from sclre.model import Network
from sclre.runs.store import CHECKPOINT
from sclre.training.objectives import Objective
from sclre.training.optimisers import Average, build_optimisers, set_rates
from sclre.training.replay import Replay

_CHECK_EVERY = 100  # steps; reading the loss makes a GPU wait
_COMPILE_FROM = 20_000  # steps of a ResNet, over which compiling pays for itself


@dataclass
class Trainer:
    network: Network
    objective: Objective
    config: Config
    two_views: bool = False  # SimCLR's label-free stage

    def __post_init__(self) -> None:
        self.optimisers = build_optimisers(self.network, self.config)
        # A user's code may branch on values or count its calls, which a graph would not repeat.
        graphed = hardware.device().type == "cuda" and not self.config.has_users_code
        self._replay = Replay() if graphed else None
        self._compiled: dict[int, Callable[[Tensor], Tensor]] = {}

    def compile(self, batch_size: int) -> None:
        """On a GPU, fuse the backbone's kernels for batches of this size. It takes a minute."""
        if self._replay and has_triton():
            torch.compiler.reset()  # it gives up after a few networks
            self._compiled[batch_size] = torch.compile(self.network.backbone, dynamic=False)

    def step(self, images: Tensor, labels: Tensor, noise: Tensor) -> Tensor:
        """One update from uint8 images, or from features (N, D); `noise` is (N, views, NOISE)."""
        if self._replay:
            return self._replay(self._update, images, labels, noise)
        return self._update(images, labels, noise)

    def _update(self, images: Tensor, labels: Tensor, noise: Tensor) -> Tensor:
        loss = self._loss(images, labels, noise)
        loss.backward()
        for optimiser in self.optimisers:
            optimiser.step()
        self.network.zero_grad()
        return loss.detach()

    def _loss(self, images: Tensor, labels: Tensor, noise: Tensor) -> Tensor:
        config, backbone = self.config, self._compiled.get(len(images), self.network.backbone)
        inputs = self._inputs(images, noise)
        if config.self_supervision:
            labels = labels.repeat(2)
        if config.mixup:
            share = config.mixup * noise[0, 0, -1]
            inputs = inputs.lerp(inputs.roll(1, 0), share)
        with hardware.autocast():
            features = backbone(inputs)
        output = self.network.head(features.float())
        loss = self.objective(output, labels, config)
        if config.mixup:
            loss = loss.lerp(self.objective(output, labels.roll(1), config), share)
        if config.self_supervision:
            first, second = (output.features - output.features.mean(0)).chunk(2)
            loss = loss + config.self_supervision * nt_xent_loss(first, second, config.temperature)
        return loss

    def _inputs(self, images: Tensor, noise: Tensor) -> Tensor:
        config = self.config
        if images.ndim == 2:
            return images
        distort = partial(augment, flip=config.flip, crop=True, colour=True)
        if self.two_views:
            return distort(images.repeat_interleave(2, 0), noise.flatten(0, 1))
        plain = augment(
            images, noise[:, 0], config.flip, config.shift, False, config.colour, config.cutout
        )
        if config.self_supervision:
            return torch.cat([plain, distort(images, noise[:, -1])])
        return plain

    def fit(
        self,
        images: Tensor,
        labels: Tensor,
        folder: Path | None,
        title: str,
        evaluate: Callable[[], dict[str, float]] = dict,
    ) -> list[dict[str, Any]]:
        """Train to the last epoch, and return a row of history for each. Resumes from `folder`."""
        config = self.config
        views = 2 if self.two_views or config.self_supervision else 1
        history = self._restore(folder / CHECKPOINT) if folder else []
        sizes = [len(chosen) for chosen, _ in epoch_batches(config, labels, 0, views)]
        done, total = len(history) * len(sizes), config.epochs * len(sizes)
        if total - done >= _COMPILE_FROM and config.backbone.startswith("resnet"):
            self.compile(statistics.mode(sizes))
        with tqdm(
            desc=title,
            initial=done,
            total=total,
            unit="step",
            mininterval=1,
            delay=0 if folder else 3,
        ) as bar:
            for epoch in range(len(history), config.epochs):
                wall, cpu = time.perf_counter(), time.process_time()
                with hardware.seeded(config.seed * 1_000_003 + epoch + 1):  # for dropout
                    batches = epoch_batches(config, labels, epoch, views)
                    loss = self._epoch(images, labels, batches, epoch, bar)
                row = {"epoch": epoch + 1, "loss": round(loss, 5), **evaluate()}
                row["seconds"] = round(time.perf_counter() - wall, 2)
                row["cpu_seconds"] = round(time.process_time() - cpu, 2)
                history.append(row)
                bar.set_postfix({k: row[k] for k in ("loss", "val_accuracy") if k in row}, False)
                if folder:
                    self._save(folder / CHECKPOINT, history)
        for optimiser in self.optimisers:
            if isinstance(optimiser, Average):
                optimiser.adopt()
        return history

    def _epoch(
        self,
        images: Tensor,
        labels: Tensor,
        batches: list[tuple[Tensor, Tensor]],
        epoch: int,
        bar: tqdm,
    ) -> float:
        self.network.train()
        if not any(weight.requires_grad for weight in self.network.backbone.parameters()):
            self.network.backbone.eval()
        total = torch.zeros((), device=labels.device)
        for number, (chosen, noise) in enumerate(batches, 1):
            progress = (epoch + (number - 1) / len(batches)) / self.config.epochs
            set_rates(self.optimisers, self.config, progress)
            total += self.step(images[chosen], labels[chosen], noise)
            bar.update()
            if (number % _CHECK_EVERY == 0 or number == len(batches)) and not math.isfinite(total):
                raise Diverged(
                    f"Training diverged in epoch {epoch + 1}: the loss is {total}. Lower lr."
                )
        return total.item() / len(batches)

    def _save(self, path: Path, history: list[dict[str, Any]]) -> None:
        optimisers = [optimiser.state_dict() for optimiser in self.optimisers]
        state = {"network": self.network.state_dict(), "optimisers": optimisers, "history": history}
        with paths.staged(path) as draft, draft.open("wb") as file:
            torch.save(state, file)

    def _restore(self, path: Path) -> list[dict[str, Any]]:
        if not path.exists():
            return []
        state = torch.load(path, hardware.device(), weights_only=True)
        self.network.load_state_dict(state["network"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            # The groups say how this device steps; the checkpoint may be from another.
            optimiser.load_state_dict(optimiser.state_dict() | {"state": saved["state"]})
        return state["history"]
