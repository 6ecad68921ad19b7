"""Calls on this machine, each in a process of its own, so that one that dies takes no other."""

import os
import pickle
import queue
import subprocess
import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from sclre.errors import SclreError


def run(calls: Sequence[Callable[[], Any]], jobs: int) -> Generator[tuple[int, Any], None, None]:
    """Each call's index with its result or an error, as they finish. Closing ends the workers."""
    free: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
    for share in shares(min(jobs, len(calls))):
        free.put(share)
    workers: list[subprocess.Popen[bytes]] = []
    stopping = False

    def call_in_worker(call: Callable[[], Any]) -> Any:
        share = free.get()
        command = [sys.executable, "-P", "-m", "sclre.runs.worker"]
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | share | {"TQDM_DISABLE": "1"},
            start_new_session=True,  # Ctrl-C is for the parent, which ends the workers
        ) as worker:
            assert worker.stdin and worker.stdout
            workers.append(worker)
            if stopping:  # it started too late for the loop below
                worker.kill()
            pickle.dump(call, worker.stdin)
            worker.stdin.flush()
            output, status = worker.stdout.read(), worker.wait()
        free.put(share)
        if status:
            return SclreError(f"Its process ended with status {status}; -9 is often low memory.")
        return pickle.loads(output)

    with ThreadPoolExecutor(jobs) as threads:
        try:
            futures = {threads.submit(call_in_worker, call): n for n, call in enumerate(calls)}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            stopping = True
            threads.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.kill()


def shares(jobs: int) -> list[dict[str, str]]:
    """Each worker's environment: an equal share of the threads, and the GPUs in turn."""
    import torch

    threads = {"OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // jobs))}
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = named.split(",") if named else list(map(str, range(count)))
    return [
        threads | ({"CUDA_VISIBLE_DEVICES": cards[job % count]} if count else {})
        for job in range(jobs)
    ]
