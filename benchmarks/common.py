"""What the benchmarks share: timing a command, and printing rows of CSV."""

import csv
import os
import subprocess
import sys
import time


def timed(*arguments: object, **environment: str) -> tuple[float, float, str]:
    """Wall seconds, peak GB and the output of Python with these arguments. Needs Linux."""
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    )
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, output


def report(rows: list[tuple[str, float, str]]) -> None:
    from sclre.hardware import description

    machine = " ".join(f"{name}={value}" for name, value in description().items())
    out = csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(["what", "value", "unit", "machine"])
    out.writerows((what, f"{value:.4g}", unit, machine) for what, value, unit in rows)
