import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT

import sclre
from sclre import Config, keys, parameters
from sclre.errors import SettingsError
from sclre.recipes import RECIPES
from sclre.runs import store
from sclre.runs.store import key_of


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'.*alpha"),
        ({"method": "SCLR"}, "Did you mean 'sclre'.*supcon"),
        ({"method": ["sclre"]}, "Unknown method"),
        ({"recipe": "quick"}, "best, fast, paper, pretrained, released"),
        ({"dataset": "cifar100"}, "cifar100-3, cifar100-4"),
        ({"backbone": "resnet"}, "resnet152"),
        ({"batching": "sorted"}, "'random', 'balanced' or 'same'"),
        ({"epochs": "many"}, "epochs='many'.*integer"),
        ({"epochs": 2.5}, "epochs"),
        ({"epochs": True}, "not true or false"),
        ({"alpha": 1.5}, "less than or equal to 1"),
        ({"lr": float("nan")}, "finite"),
        ({"flip": "maybe"}, "boolean"),
        ({"score_test": False, "track_test": True}, "contradicts"),
    ],
)
def test_bad_settings_name_the_valid_ones(settings, message):
    for make in (lambda: Config(**settings), lambda: Config().model_copy(update=settings)):
        with pytest.raises(SettingsError, match=message):
            make()


def test_pretrained_has_the_published_head_on_cifar_and_a_small_one_on_photos(tmp_path):
    config = Config(dataset="cifar100-4", recipe="pretrained")
    record = store.shipped()[keys.run_key(config, keys.data_fingerprint(config))]
    assert record["scores"]["scored_images"] == 10_000
    assert Config(dataset=tmp_path).projection_width == 256 < config.projection_width


def test_paper_recipe_is_as_printed():
    paper = Config(recipe="paper")
    assert (paper.backbone, paper.stem, paper.image_size) == ("resnet50", "3x3", 32)
    assert (paper.optimizer, paper.momentum, paper.lr) == ("sgd", 0.9, 0.001)
    assert (paper.batch_size, paper.epochs, paper.contrastive_scale) == (64, 200, "sum")


def test_settings_that_were_not_given_follow_the_recipe_and_method():
    fast = Config(recipe="fast", epochs=3)
    assert fast.replace(recipe="paper") == Config(recipe="paper", epochs=3)
    assert (
        fast.replace(method="supcon").temperature
        == RECIPES["fast"].by_method["supcon"]["temperature"]
    )


def test_grid_crosses_its_axes():
    configs = sclre.grid(Config(), alpha=np.array([0.1, 0.5]), seed=range(3), method="baseline")
    assert [(c.alpha, c.seed) for c in configs] == [(a, s) for a in (0.1, 0.5) for s in range(3)]
    assert {c.method for c in configs} == {"baseline"}


def test_every_setting_is_part_of_the_key():
    changes = {
        "dataset": "cifar100-3",
        "method": "supcon",
        "recipe": "paper",
        "backbone": "resnet18",
    }
    changes |= {"stem": "imagenet", "contrastive_scale": "sum", "batching": "same"}
    changes |= {"optimizer": "sgd", "schedule": "constant", "anchor_cosine": 0.1}
    base = Config()
    for name, value in base.model_dump(exclude={"groups", *changes}).items():
        changes[name] = (
            not value
            if isinstance(value, bool)
            else value + (1 if isinstance(value, int) else 0.01)
        )
    found = {keys.run_key(base.replace(**{name: value}), "data") for name, value in changes.items()}
    found |= {keys.run_key(base, "data"), keys.run_key(base, "other data")}
    assert len(found) == len(changes) + 2


def test_defaults_that_keys_leave_out_have_not_changed():
    """If this fails, stored runs would be found for other settings. Change a recipe instead."""
    defaults = {name: field.default for name, field in Config.model_fields.items()}
    assert key_of(dict(list(defaults.items())[:39])) == "3c1a65ddd676090db190"


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "settings.md").read_text()
    assert [name for name in Config.model_fields if f"`{name}`" not in page] == []


def test_parameters_are_read_from_text():
    parsed = parameters.parse({"alpha": "[0,1]", "flip": "false", "lambda": "0.3", "seeds": "2"})
    assert parsed.settings == {"alpha": [0.0, 1.0], "flip": [False], "lambda_": [0.3]}
    assert parsed.options.seeds == 2


def test_changed_parameters_get_a_folder_of_their_own():
    def folder(**given):
        return parameters.parse({"profile": "cpu", **given}).folder

    assert folder(alpha=None).as_posix() == "results/cpu"
    assert folder(alpha="0.3") == folder(alpha=0.3)
    assert (
        len({folder(), folder(alpha=0.3), folder(alpha=0.4), folder(seeds=2), folder(fresh=True)})
        == 5
    )


def test_help_and_planning_do_not_import_torch():
    code = "import sys, sclre.cli, sclre.experiment; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
