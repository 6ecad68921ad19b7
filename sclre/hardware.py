"""The device and precision to train with. None of it is part of a run's key."""

import contextlib
import ctypes
import functools
import os
import platform
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from sclre.errors import unknown


@functools.cache
def device() -> torch.device:
    """The device to work on, made ready for speed."""
    if torch.cuda.is_available():
        torch.backends.cudnn.benchmark = True
        return torch.device("cuda")
    if platform.libc_ver()[0] == "glibc":
        # By default each freed activation goes back to the kernel, which must zero it again.
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 2**30)
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(top_pad, 2**26)
    return torch.device("cpu")


def precision() -> str:
    """The backbone's while it trains: bf16 only with instructions for it, as emulation is slow."""
    chosen = os.environ.get("SCLRE_PRECISION")
    if chosen and chosen not in ("bf16", "fp32"):
        raise unknown("SCLRE_PRECISION", chosen, ["bf16", "fp32"])
    if device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return chosen or ("bf16" if native else "fp32")


def images_a_batch(size: int) -> int:
    """For scoring: what fits a CPU's cache, or keeps a GPU busy."""
    pixels = 32 * 32 * (1024 if device().type == "cuda" else 128)
    return max(8, pixels // size**2)


def autocast() -> torch.autocast:
    return torch.autocast(device().type, torch.bfloat16, enabled=precision() == "bf16")


@contextlib.contextmanager
def exact_inference() -> Iterator[None]:
    """True fp32 and no gradients. On a GPU, convolutions would otherwise round to TF32."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.autocast(device().type, enabled=False))
        if device().type == "cuda":
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
        yield


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for a block, and leave the caller's random state as it was."""
    with torch.random.fork_rng([device()] if device().type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def description() -> dict[str, Any]:
    found = {"device": processor(), "threads": torch.get_num_threads(), "precision": precision()}
    if device().type == "cuda":
        found |= {"device": torch.cuda.get_device_name(), "gpu": True}
    return found


def versions(*libraries: str) -> dict[str, str]:
    return {name: version(name) for name in ("sclre", *libraries)} | {
        "python": platform.python_version()
    }


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()
