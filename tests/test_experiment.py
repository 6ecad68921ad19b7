import pytest
import torch

import sclre
from sclre.errors import DataAbsent


def experiment(**given):
    given = {"profile": "cpu"} | given
    return sclre.Experiment("any", {"In": ["\n".join(f"{name} = 0" for name in given)], **given})


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_runs_for_a_gpu_are_not_started_on_a_cpu():
    axes = {"dataset": "digits-4", "width": 4, "epochs": 1}
    with pytest.raises(DataAbsent, match="needs a GPU"):
        experiment().need_gpu(**axes)
    experiment(slurm=True).need_gpu(**axes)
    sclre.train(*experiment().configs(**axes))
    experiment().need_gpu(**axes)
