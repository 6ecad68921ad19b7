"""The training loop of every method. It resumes from the last finished epoch."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from sclre import hardware, paths
from sclre.config import Config
from sclre.data.augment import augment
from sclre.data.batches import epoch_batches
from sclre.errors import Diverged
from sclre.model import Network
from sclre.runs.store import CHECKPOINT
from sclre.training.objectives import Objective
from sclre.training.optimisers import build_optimisers, set_rates

_CHECK_EVERY = 25  # steps; reading the loss makes a GPU wait


@dataclass
class Trainer:
    network: Network
    objective: Objective
    config: Config
    two_views: bool = False  # SimCLR's label-free stage

    def __post_init__(self) -> None:
        self.optimisers = build_optimisers(self.network, self.config)

    def step(self, images: Tensor, labels: Tensor, noise: Tensor) -> Tensor:
        """One update from uint8 images, or from features (N, D); `noise` is (N, views, NOISE)."""
        config, noise = self.config, noise.flatten(0, 1)
        if self.two_views:
            views = images.repeat_interleave(2, 0)
            images = augment(views, noise, config.flip, crop=True, colour=True)
        elif images.ndim == 4:
            images = augment(
                images, noise, config.flip, config.shift, colour=config.colour, cutout=config.cutout
            )
        with hardware.autocast():
            features = self.network.backbone(images)
        loss = self.objective(self.network.head(features.float()), labels, config)
        loss.backward()
        for optimiser in self.optimisers:
            optimiser.step()
            optimiser.zero_grad()
        return loss.detach()

    def fit(
        self,
        images: Tensor,
        labels: Tensor,
        folder: Path | None,
        title: str,
        evaluate: Callable[[], dict[str, float]] = dict,
    ) -> list[dict[str, Any]]:
        """Train to the last epoch, and return a row of history for each. Resumes from `folder`."""
        config, views = self.config, 2 if self.two_views else 1
        history = self._restore(folder / CHECKPOINT) if folder else []
        steps = len(epoch_batches(config, labels, 0, views))
        done, total = len(history) * steps, config.epochs * steps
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
            optimiser.load_state_dict(saved)
        return state["history"]
