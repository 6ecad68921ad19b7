"""The defaults on a folder of photos, beside scikit-learn's heads on the same features.

    python benchmarks/photos_accuracy.py PHOTOS GROUPS STRANGERS > results/cpu/photos-accuracy.csv

STRANGERS is a folder of pictures of other things.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import sclre
from sclre.photos.encoder import features_of

SPLITS = 5


def accuracy(photos: Path, groups: Path, strangers: Path) -> list[tuple[str, float, str]]:
    saved = sclre.train(sclre.Config(dataset=photos, groups=groups)).model
    encoder = saved.network.backbone
    raw = sclre.check(photos, groups, features_of(encoder, 224)).inputs
    x = (raw - encoder.centre.cpu().numpy()) / encoder.scale.item()
    peers = {
        "linear head": [LogisticRegression(alpha=a, max_iter=1000) for a in (100, 10, 1)],
        "RBF SVM": [SVC(C=c) for c in (1, 10, 100)],
    }
    scores: dict[str, list[float]] = {name: [] for name in ("defaults", *peers)}
    for seed in range(SPLITS):
        run = sclre.train(sclre.Config(dataset=photos, groups=groups, seed=seed))
        scores["defaults"].append(run.accuracy)
        y, split = run.photos.superclass.to_numpy(str), run.photos.split.to_numpy(str)
        train, val, test = (
            (x[split == name], y[split == name]) for name in ("train", "val", "test")
        )
        for name, trials in peers.items():
            best = max(trials, key=lambda trial, a=train, b=val: trial.fit(*a).score(*b))
            scores[name].append(100 * best.score(*test))
    rows = [(f"{name}, default split", each[0], "% test accuracy") for name, each in scores.items()]
    rows += [
        (f"{name}, {SPLITS} splits", np.mean(each), "% test accuracy")
        for name, each in scores.items()
    ]
    marked = saved.predict(strangers).unsure
    return [*rows, (f"{len(marked)} pictures of other things", 100 * marked.mean(), "% unsure")]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("photos", "groups", "strangers"):
        parser.add_argument(argument, type=Path)
    table = pd.DataFrame(accuracy(**vars(parser.parse_args())), columns=["what", "value", "unit"])
    print(table.to_csv(index=False, float_format="%.4g"), end="")
