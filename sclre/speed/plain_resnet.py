"""The yardstick: a ResNet-50 with a 3x3 stem, in plain eager fp32. It prints T, in seconds.

It is run as a file, since sclre tunes the allocator of a process that trains with it.
"""

import statistics
import time
from collections.abc import Callable

import torch

BATCH, SIZE, IMAGES = 64, 32, 50_000


def epoch_seconds(step: Callable[[], torch.Tensor]) -> float:
    """Extrapolated from a few steps. `step` returns the loss; reading it waits for a GPU."""
    steps = 50 if torch.cuda.is_available() else 1
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        [step() for _ in range(steps)][-1].item()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[2:]) / steps * IMAGES / BATCH


def plain_step() -> Callable[[], torch.Tensor]:
    import torchvision

    device = "cuda" if torch.cuda.is_available() else "cpu"
    net = torchvision.models.resnet50(num_classes=4)
    net.conv1, net.maxpool = torch.nn.Conv2d(3, 64, 3, padding=1, bias=False), torch.nn.Identity()
    optimiser = torch.optim.SGD(net.to(device).parameters(), 0.001, 0.9)
    images = torch.randn(BATCH, 3, SIZE, SIZE, device=device)
    labels = torch.arange(BATCH, device=device) % 4

    def step() -> torch.Tensor:
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(net(images), labels)
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step


if __name__ == "__main__":
    print(epoch_seconds(plain_step()))
