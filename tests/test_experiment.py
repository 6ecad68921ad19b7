import pytest
import torch

import sclre
from sclre.errors import DataAbsent


def experiment(**given):
    given = {"profile": "cpu"} | given
    return sclre.Experiment("any", {"In": ["\n".join(f"{name} = 0" for name in given)], **given})


@pytest.mark.parametrize(
    ("given", "repeated", "other"),
    [
        ({}, [0, 1], [0]),
        ({"seeds": 1}, [0], [0]),
        ({"seeds": [5]}, [5], [5]),
        ({"seed": 5}, [5], [5]),
        ({"profile": "paper"}, [0, 1, 2], [0, 1, 2]),
    ],
)
def test_a_notebooks_repeats_yield_to_the_seeds_asked_for(given, repeated, other):
    notebook = experiment(**given)
    notebook.repeat(2, "cifar100-4")
    configs = notebook.configs(dataset=notebook.datasets(4, 7))
    assert [config.seed for config in configs if config.dataset == "cifar100-4"] == repeated
    assert [config.seed for config in configs if config.dataset == "cifar100-7"] == other


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_runs_for_a_gpu_are_not_started_on_a_cpu():
    axes = {"dataset": "digits-4", "width": 4, "epochs": 1}
    with pytest.raises(DataAbsent, match="needs a GPU"):
        experiment().need_gpu(**axes)
    experiment(slurm=True).need_gpu(**axes)
    sclre.train(*experiment().configs(**axes))
    experiment().need_gpu(**axes)
