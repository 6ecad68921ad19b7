"""The defaults on a folder of photos: time, and accuracy beside scikit-learn's heads.

    python benchmarks/photos_speed.py PHOTOS GROUPS STRANGERS > results/cpu/photos-speed.csv

STRANGERS is a folder of pictures of other things. Run it on an idle machine.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from common import report, timed

SPLITS = 5
# The yardstick: timm alone, with nothing but reading and encoding.
ENCODE = """
import sys, pathlib, numpy, timm, torch, PIL.Image
net = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224).eval()
files = sorted(pathlib.Path(sys.argv[1]).rglob("*.jpg"))
for start in range(0, len(files), 16):
    batch = [PIL.Image.open(f).convert("RGB").resize((224, 224)) for f in files[start : start + 16]]
    with torch.inference_mode():
        net(torch.from_numpy(numpy.stack(batch)).permute(0, 3, 1, 2) / 255)
"""


def speed(photos: Path, groups: Path, model: Path) -> list[tuple[str, float, str]]:
    command = ("-m", "sclre", "train", photos, "--groups", groups, "--out", model)
    encoding, first, second = timed("-c", ENCODE, photos), timed(*command), timed(*command)
    return [
        ("encoding the photos once", encoding[0], "seconds"),
        ("first training", first[0], "seconds"),
        ("first training", first[0] / encoding[0], "times the encoding"),
        ("first training", first[1], "GB"),
        ("second training", second[0], "seconds"),
        ("sclre --help", timed("-m", "sclre", "--help")[0], "seconds"),
    ]


def accuracy(
    photos: Path, groups: Path, strangers: Path, model: Path
) -> list[tuple[str, float, str]]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import SVC

    import sclre
    from sclre.photos.encoder import features_of

    saved = sclre.load(model)
    encoder = saved.network.backbone
    raw = sclre.check(photos, groups, features_of(encoder, 224)).inputs
    x = (raw - encoder.centre.cpu().numpy()) / encoder.scale.item()
    peers = {
        "linear head": [LogisticRegression(C=c, max_iter=1000) for c in (0.01, 0.1, 1)],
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
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SCLRE_CACHE"], folder = scratch, Path(scratch, "model")
        report(
            speed(given.photos, given.groups, folder)
            + accuracy(given.photos, given.groups, given.strangers, folder)
        )
