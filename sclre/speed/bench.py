"""Each feature through each interface, in a process of its own and with a store of its own."""

import json
import math
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from sclre import hardware, paths
from sclre.config import Config
from sclre.data.manifest import is_folder
from sclre.speed.timing import PYTHON, timed

PLAIN = "plain ResNet-50"
INTERFACES = ("Python", "command line", "papermill")
_HERE = Path(__file__).parent
_SCLRE = (*PYTHON, "-m", "sclre")
_TRAIN = """import json, sclre, sys
run = sclre.train(sclre.Config(**json.loads(sys.argv[1])))
print(run.summary)
run.save(sys.argv[2])"""
_PREDICT = "import sclre, sys; sclre.load(sys.argv[1]).predict(sys.argv[2])"


class Bench:
    """Its methods add rows. A row's `speed_up` is over the yardstick of its feature and input."""

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self._scratch = paths.cache_root() / "speed"
        self._model = self._scratch / "model"
        self.forget()

    def forget(self) -> None:
        """Drop the runs and encoded photos. Decoded datasets stay: that is a one-time cost."""
        for path in self._scratch.glob("*"):
            if path.is_file():
                path.unlink()
            elif path.name != "data":
                shutil.rmtree(path)
        self._scratch.mkdir(parents=True, exist_ok=True)

    def add(self, feature: str, dataset: str, by: str, seconds: float, **more: Any) -> None:
        self.rows.append({"feature": feature, "dataset": dataset, "by": by, "seconds": seconds})
        self.rows[-1] |= more

    def time(
        self, feature: str, dataset: str, by: str, command: Sequence[object], **more: Any
    ) -> None:
        seconds, peak_gb, output = timed(command, SCLRE_CACHE=str(self._scratch))
        score = re.search(r"test accuracy\D*([\d.]+)%", output, re.IGNORECASE)
        accuracy = float(score[1]) if score else math.nan
        self.add(feature, dataset, by, seconds, peak_gb=peak_gb, accuracy=accuracy, **more)

    def decode(self, dataset: str) -> None:
        self.time("decode, once", dataset, "command line", [*_SCLRE, "data", dataset])

    def help(self) -> None:
        self.time("sclre --help", "", "command line", [*_SCLRE, "--help"])

    def paper_epochs(self) -> None:
        """`SCLRE_PEER` may name a command that prints the authors' seconds for the same epoch."""
        ours = [*PYTHON, "-m", "sclre.speed.paper_recipe"]
        commands: dict[str, tuple[Sequence[object], str]] = {
            PLAIN: ([*PYTHON, _HERE / "plain_resnet.py"], ""),
            "authors' code": (shlex.split(os.environ.get("SCLRE_PEER", "")), ""),
            f"sclre, {hardware.precision()}": (ours, hardware.precision()),
        }
        if hardware.device().type == "cpu":
            commands["sclre, fp32"] = ours, "fp32"
        for by, (command, precision) in commands.items():
            if command:
                _, peak_gb, output = timed(command, SCLRE_PRECISION=precision)
                known = {"peak_gb": peak_gb, "yardstick": by == PLAIN}
                self.add("an epoch of `paper`", "50,000 images", by, float(output), **known)

    def train(self, feature: str, by: str, again: bool = False, **settings: Any) -> None:
        """From nothing; or `again`, with what the last training left in the cache."""
        if not again:
            self.forget()
        settings = {name: str(value) for name, value in settings.items()}
        config, dataset = Config(**settings), Path(settings["dataset"])
        folder = is_folder(config.dataset)
        if by == "papermill":
            command = self._papermill("your_photos" if folder else "table1", settings)
        elif by == "Python":
            command = [*PYTHON, "-c", _TRAIN, json.dumps(settings), self._model]
        else:
            options = [f"--set={name}={value}" for name, value in settings.items()]
            command = [*_SCLRE, "train", dataset, *options, "--out", self._model]
        run = {} if folder else {"method": config.method, "epochs": config.epochs}
        self.time(feature, _title(dataset), by, command, **run)

    def predict(self, images: Path, title: str) -> None:
        """With the model that Python or the command line trained last."""
        self.time("predict", title, "Python", [*PYTHON, "-c", _PREDICT, self._model, images])
        self.time("predict", title, "command line", [*_SCLRE, "predict", self._model, images])

    def encode_with_timm(self, feature: str, **settings: Any) -> None:
        config = Config(**settings)
        command = [*PYTHON, _HERE / "timm_alone.py", config.dataset, config.backbone]
        by, title = "timm, encoding alone", _title(Path(config.dataset))
        self.time(feature, title, by, [*command, config.image_size], yardstick=True)

    def share(self, by: str) -> None:
        """The second paper's first table, on the digits."""
        self.forget()
        command = self._papermill("sharing_table1", {"profile": "demo"})
        if by == "command line":
            command = [*_SCLRE, "reproduce", "sharing_table1", "--out", self._scratch]
        self.time("sharing_table1", "digits", by, command)

    def table(self) -> pd.DataFrame:
        rows = pd.DataFrame(self.rows).reindex(
            columns=[
                *("feature", "dataset", "by", "method", "epochs", "seconds", "T", "speed_up"),
                *("peak_gb", "accuracy", "note", "yardstick"),
            ]
        )
        yardsticks = rows.seconds.where(rows.pop("yardstick").eq(True))
        yardstick = yardsticks.groupby([rows.feature, rows.dataset]).transform("max")
        rows["speed_up"] = yardstick / rows.seconds
        rows["T"] = rows.seconds / rows.seconds[rows.by == PLAIN].max()
        machine = "{device}, {threads} threads, {precision}".format(**hardware.description())
        rows["hardware"] = f"{machine}, torch {hardware.versions('torch')['torch']}"
        numbers = rows.select_dtypes("float").map(lambda value: float(f"{value:.4g}"))
        return rows.assign(**numbers)

    def _papermill(self, notebook: str, settings: dict[str, str]) -> list[object]:
        given = {"profile": "cpu", "fresh": "true", "out": self._scratch} | settings
        options = [word for pair in given.items() for word in ("-r", *pair)]
        files = paths.NOTEBOOKS / f"{notebook}.ipynb", self._scratch / "executed.ipynb"
        return [*PYTHON, "-m", "papermill", *files, *options]


def _title(dataset: Path) -> str:
    return dataset.parent.name if dataset.name == "photos" else dataset.name
