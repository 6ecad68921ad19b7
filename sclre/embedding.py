"""Figure 5's t-SNE of a run's test images. It is stored, and shipped, like a run."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from sclre import api, batch
from sclre.config import Config
from sclre.registry import METHODS
from sclre.runs import store
from sclre.runs.store import Record

VERSION = 1
_NEIGHBOURS = 10


def embed_all(runs: pd.DataFrame, points: int, perplexity: float, shipped: bool) -> pd.DataFrame:
    records = store.shipped() if shipped else {}
    panels = [store.key_of([key, "t-SNE", VERSION, points, float(perplexity)]) for key in runs.key]
    found = [records.get(key) or store.find(key) for key in panels]
    # A shipped record has no weights, so a new panel of it means training the run here.
    weightless = runs.config[(runs.origin == "shipped") & pd.isna(found)]
    if len(weightless):
        batch.announce(batch.plan(weightless, shipped=False))
    rows = []
    each = zip(runs.to_dict("records"), panels, found, strict=True)
    for row, key, stored in tqdm(each, "t-SNE", len(runs), unit="panel"):
        row |= {"embedding": None, "vector": "", "silhouette": np.nan, "knn_accuracy": np.nan}
        if row["record"]:
            try:
                record = stored or _compute(key, row["config"], points, perplexity)
                row["embedding"] = record | {"run": row["key"]}
                row |= {"vector": record["vector"], **record["scores"]}
            except Exception as error:
                row["status"], row["note"] = batch.why_stopped(row["config"], error)
        rows.append(row)
    return pd.DataFrame(rows)


def tsne(vectors: np.ndarray, perplexity: float) -> np.ndarray:
    """(N, 2), from unit vectors, whose Euclidean neighbours are the cosine neighbours."""
    from openTSNE import TSNE

    method = TSNE(
        perplexity=perplexity, neighbors="exact", negative_gradient_method="bh", random_state=0
    )
    return np.asarray(method.fit(vectors))


def _compute(key: str, config: Config, points: int, perplexity: float) -> Record:
    def produce(folder: Path) -> Record:
        from sklearn.metrics import silhouette_score
        from sklearn.neighbors import KNeighborsClassifier

        name, vectors, labels, classes = _test_vectors(config, points)
        neighbours = KNeighborsClassifier(_NEIGHBOURS).fit(vectors, labels)
        scores = {
            "silhouette": round(float(silhouette_score(vectors, labels, metric="cosine")), 3),
            "knn_accuracy": round(100 * float((neighbours.predict(None) == labels).mean()), 2),
        }
        x, y = tsne(vectors, perplexity).round(1).T.tolist()
        plotted = {"x": x, "y": y, "labels": labels.tolist(), "classes": classes}
        return {"vector": name, "scores": scores, **plotted}

    return store.obtain(key, produce)


def _test_vectors(config: Config, points: int) -> tuple[str, Any, Any, list[str]]:
    """The same images whatever the run: evenly spaced in the test split's canonical order."""
    from torch.nn.functional import normalize

    from sclre import hardware
    from sclre.data.splits import load_splits
    from sclre.training import stages

    model, method = api.train(config).model, METHODS[config.method]
    test = load_splits(config, hardware.device()).test
    chosen = np.linspace(0, len(test) - 1, min(points, len(test))).astype(int)
    name = "backbone features"
    if method.pretrained:
        name = "label-free features"
        stages.load_encoder(model.network, store.folder_of(api.train_label_free(config)["key"]))
    vectors = model.features(test.images[chosen])
    if method.attends:
        name, vectors = "enhanced vector v", model.outputs(vectors).vectors
    return name, normalize(vectors).cpu().numpy(), test.labels[chosen].cpu().numpy(), model.classes
