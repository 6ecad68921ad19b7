"""Where new runs are made: in this process, in a pool of processes, or on Slurm."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from tqdm import tqdm


class Execution(BaseModel):
    """None of this is part of a run's key. All but `jobs` describe one Slurm job."""

    model_config = ConfigDict(extra="forbid")

    jobs: int | None = Field(default=None, ge=1)  # runs at once; by default one, and on Slurm all
    slurm: bool = False
    partition: str | None = Field(default=None, pattern=r"^[\w,.-]+$")
    minutes: int = Field(default=240, ge=3)  # two are kept for handing the job back to the queue
    gpus: int = Field(default=0, ge=0, le=1)
    cpus: int = Field(default=2, ge=1)
    memory_gb: int = Field(default=8, ge=1)

    def run(self, calls: Sequence[Callable[[], Any]]) -> Generator[tuple[int, Any], None, None]:
        """Each call's index with its result, or with an SclreError if its process was lost."""
        from sclre.runs import pool, slurm

        if (not self.slurm and min(self.jobs or 1, len(calls)) <= 1) or not calls:
            yield from enumerate(call() for call in calls)
            return
        results = slurm.run(calls, self) if self.slurm else pool.run(calls, self.jobs or 1)
        with closing(results):
            yield from tqdm(results, "Runs", len(calls), unit="run", smoothing=0)
