"""Calls on a Slurm cluster, a job for each. The nodes must see the same store and data."""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import submitit
from submitit.core.utils import FailedJobError, UncompletedJobError

from sclre import paths
from sclre.errors import SclreError

if TYPE_CHECKING:
    from sclre.runs.execution import Execution

_POLL_SECONDS = 5
_MOST_TIME_OUTS = 100  # each one hands the job back to the queue


@dataclass
class _Resumable(submitit.helpers.Checkpointable):
    """When pre-empted or out of time it is queued again, and finds its checkpoint in the store."""

    call: Callable[[], Any]

    def __call__(self) -> Any:
        return self.call()


def run(
    calls: Sequence[Callable[[], Any]], execution: "Execution"
) -> Generator[tuple[int, Any], None, None]:
    """Each call's index with its result or an error, as they finish. Closing cancels the rest."""
    waiting = dict(enumerate(_submit(calls, execution)))
    array = waiting[0].job_id.partition("_")[0]
    print(f"Submitted Slurm job {array}. Logs: {waiting[0].paths.folder}", file=sys.stderr)
    try:
        while waiting:
            time.sleep(_POLL_SECONDS)
            # Not submitit's `done`: without accounting, it waits for ever for a killed job.
            command = ["squeue", "--me", "--noheader", "--array", "--all", "--format=%i"]
            queue = subprocess.run(command, capture_output=True, text=True)
            for index, job in list(waiting.items()):
                if queue.returncode == 0 and job.job_id not in queue.stdout.split():
                    yield index, _result(waiting.pop(index))
    finally:
        if waiting:
            # Jobs ignore the usual SIGTERM, which they take for pre-emption.
            subprocess.run(["scancel", "--quiet", "--signal=KILL", array])


def _submit(calls: Sequence[Callable[[], Any]], execution: "Execution") -> list[submitit.Job[Any]]:
    if not shutil.which("sbatch"):
        raise SclreError("--slurm needs Slurm's sbatch, which is not here. --jobs runs locally.")
    executor = submitit.SlurmExecutor(paths.cache_root() / "slurm", _MOST_TIME_OUTS)
    executor.update_parameters(
        job_name="sclre",
        partition=execution.partition,
        time=execution.minutes,
        gpus_per_node=execution.gpus or None,
        cpus_per_task=execution.cpus,
        mem=f"{execution.memory_gb}G",
        array_parallelism=execution.jobs or len(calls),
        additional_parameters={"requeue": True},
        setup=[f"export OMP_NUM_THREADS={execution.cpus} SRUN_CPUS_PER_TASK={execution.cpus}"],
    )
    try:
        return executor.submit_array([_Resumable(call) for call in calls])
    except FailedJobError as error:
        raise SclreError(f"Slurm refused the jobs: {error}") from error


def _result(job: submitit.Job[Any]) -> Any:
    try:
        return job.result()
    except UncompletedJobError:
        return SclreError(f"Slurm job {job.job_id} ended without a result. See {job.paths.stderr}.")
