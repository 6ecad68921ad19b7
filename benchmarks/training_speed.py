"""Training speed beside a plain ResNet-50, each in its own process. Run it on an idle machine.

    python benchmarks/training_speed.py [--peer NAME COMMAND] > results/cpu/training-speed.csv

A peer's command must print the images it trains a second. Needs CIFAR-100, and Linux.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

from common import report, timed

BATCH, ROUNDS = 64, 3


def images_a_second(step: Callable[[], object]) -> float:
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    return BATCH / statistics.median(seconds[2:])


def plain() -> float:
    """Eager fp32, 3x3 stem, 32 px. sclre is not imported, since it tunes the allocator."""
    import torch
    import torchvision

    net = torchvision.models.resnet50(num_classes=4)
    net.conv1, net.maxpool = torch.nn.Conv2d(3, 64, 3, padding=1, bias=False), torch.nn.Identity()
    optimiser = torch.optim.SGD(net.parameters(), 0.001, 0.9)
    images, labels = torch.randn(BATCH, 3, 32, 32), torch.arange(BATCH) % 4

    def step() -> None:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(net(images), labels).backward()
        optimiser.step()

    return images_a_second(step)


def paper() -> float:
    """The whole step of the `paper` recipe: augmentation, attention, three losses, SGD."""
    import torch

    import sclre
    from sclre.data.augment import NOISE
    from sclre.data.manifest import grouping
    from sclre.training.stages import supervised_trainer

    trainer = supervised_trainer(sclre.Config(recipe="paper"), grouping("cifar100-4"))
    images = torch.randint(256, (BATCH, 32, 32, 3), dtype=torch.uint8).permute(0, 3, 1, 2)
    labels, noise = torch.arange(BATCH) % 4, torch.rand(BATCH, 1, NOISE)
    return images_a_second(lambda: trainer.step(images, labels, noise))


def fast_run() -> tuple[float, float, float]:
    """Wall seconds, peak GB and test accuracy of `sclre train`, with the data already decoded."""
    with tempfile.TemporaryDirectory() as store:
        timed("-m", "sclre", "data", "cifar100", SCLRE_CACHE=store)
        seconds, memory, output = timed("-m", "sclre", "train", "cifar100-4", SCLRE_CACHE=store)
    return seconds, memory, float(re.search(r"test accuracy ([\d.]+)", output)[1])


def compare(peers: list[list[str]]) -> None:
    this = f'"{sys.executable}" "{__file__}" --only'
    commands = {
        "plain ResNet-50": f"{this} plain",
        **dict(peers),
        "paper recipe": f"{this} paper",
    }
    if timed("-c", "from sclre import hardware; print(hardware.precision())")[2].strip() != "fp32":
        commands["paper recipe in fp32"] = f"SCLRE_PRECISION=fp32 {this} paper"
    rounds = [
        {name: float(subprocess.check_output(line, shell=True)) for name, line in commands.items()}
        for _ in range(ROUNDS)
    ]
    rates = {name: statistics.median(found[name] for found in rounds) for name in commands}
    unit = 50_000 / rates["plain ResNet-50"]
    seconds, memory, accuracy = fast_run()
    rows = [(name, rate, "images a second") for name, rate in rates.items()]
    rows += [("T", unit, "seconds"), ("fast recipe", seconds, "seconds")]
    rows += [("fast recipe", seconds / unit, "T"), ("fast recipe", memory, "GB")]
    rows += [("fast recipe", accuracy, "% test accuracy")]
    report(rows)


if __name__ == "__main__":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # T is a CPU's
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", nargs=2, action="append", default=[], metavar=("NAME", "COMMAND"))
    parser.add_argument("--only", choices=["plain", "paper"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.only:
        print({"plain": plain, "paper": paper}[arguments.only]())
    else:
        compare(arguments.peer)
