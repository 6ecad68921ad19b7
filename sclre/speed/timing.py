"""The wall time and peak memory of a command, with everything that it starts."""

import os
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from sclre.errors import SclreError

PYTHON = (sys.executable, "-P")  # the working folder must not shadow a module
_SAMPLE_SECONDS = 0.1


class Timing(NamedTuple):
    seconds: float
    peak_gb: float
    output: str


def timed(command: Sequence[object], **environment: str) -> Timing:
    words, peak = list(map(str, command)), 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = psutil.Popen(words, stdout=output, stderr=errors, env=os.environ | environment)
        status = None
        try:
            while status is None:
                with suppress(psutil.NoSuchProcess):
                    family = [process, *process.children(recursive=True)]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
                with suppress(psutil.TimeoutExpired):
                    status = process.wait(_SAMPLE_SECONDS)
        finally:
            if status is None:
                process.kill()
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if status:
            raise SclreError(f"{' '.join(words)} failed: {errors.read()[-2000:]}")
        return Timing(seconds, peak / 1e9, output.read())
