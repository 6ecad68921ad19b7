"""The figures that a run records. Accuracies are in percent."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from sclre import hardware
from sclre.data.splits import Split, Splits
from sclre.errors import Diverged
from sclre.training.classifier import Classifier

PAPER_BATCH = 64


def fill_bank(model: Classifier, train: Split, exact: bool = True) -> None:
    """A seeded draw from the training split with every superclass in it, encoded unaugmented."""
    if model.network.attention is None:
        return
    order = np.random.default_rng(model.config.seed).permutation(len(train))
    _, firsts = np.unique(train.labels.cpu().numpy()[order], return_index=True)
    chosen = np.concatenate([order[firsts], np.delete(order, firsts)])
    chosen = chosen[: max(model.config.bank_size, len(firsts))]
    model.bank = model.features(train.images[chosen], exact)


def monitor(model: Classifier, splits: Splits) -> dict[str, float]:
    """The figures of one epoch. To be cheap, they use one view and training's precision."""
    fill_bank(model, splits.train, exact=False)
    features = model.features(splits.val.images, exact=False)
    row = {"val_accuracy": _accuracy(model.probabilities([features]), splits.val.labels)}
    if model.config.track_test:
        probabilities = model.probabilities([model.features(splits.test.images, exact=False)])
        row["test_accuracy"] = _accuracy(probabilities, splits.test.labels)
    if model.network.attention is not None:
        row |= attention_statistics(model, features, splits.val)
    return row


def final_scores(model: Classifier, splits: Splits) -> tuple[dict[str, float], pd.DataFrame]:
    """The scores and the predictions on the test split, or on validation data in a search run."""
    fill_bank(model, splits.train)
    split = splits.test if model.config.score_test else splits.val
    views, labels = model.views(split.images), split.labels
    probabilities = model.probabilities(views)
    recalls = [_accuracy(probabilities[labels == k], labels[labels == k]) for k in labels.unique()]
    scores = {
        "accuracy": _accuracy(probabilities, labels),
        "mean_recall": round(float(np.mean(recalls)), 2),
        "majority_rate": round(100 * labels.bincount().max().item() / len(split), 2),
        "scored_images": len(split),
    }
    if model.config.held_out:
        seen = torch.isin(split.fine, splits.train.fine)
        for name, part in (("seen", seen), ("unseen", ~seen)):
            scores[f"accuracy_{name}"] = _accuracy(probabilities[part], labels[part])
    if model.network.attention is not None:
        shuffled = _shuffled(len(split))
        by_label = shuffled[labels.cpu()[shuffled].argsort(stable=True)]
        for name, order in (("shuffled", shuffled), ("sorted", by_label)):
            batches = list(order.split(PAPER_BATCH))
            scores[f"accuracy_{name}"] = _accuracy(model.probabilities(views, batches), labels)
        alone = Classifier(model.network, model.config, model.groups, bank=views[0][:0])
        scores["accuracy_alone"] = _accuracy(alone.probabilities(views), labels)
    predictions = model.table(probabilities.cpu().numpy())
    predictions.insert(0, "label", np.array(model.classes)[labels.cpu().numpy()])
    predictions.insert(0, "fine_class", np.array(list(model.groups))[split.fine.cpu().numpy()])
    return scores, predictions


def attention_statistics(model: Classifier, features: Tensor, split: Split) -> dict[str, float]:
    """Theorem 1's quantities, averaged over the pairs within shuffled batches of 64.

    An attention vector is an image's row of Eq. 2, with the heads laid end to end.
    """
    network, values = model.network, []
    assert network.attention is not None
    with hardware.exact_inference():
        for batch in _shuffled(len(split)).split(PAPER_BATCH):
            weights = network.attention.distribution(network.project(features[batch]))
            a = F.normalize(weights.transpose(0, 1).flatten(1), dim=1)
            v = network.head(features[batch]).vectors
            labels, fine = split.labels[batch], split.fine[batch]
            same, same_fine = labels[:, None] == labels, fine[:, None] == fine
            others = ~torch.eye(len(batch), dtype=torch.bool, device=same.device)
            values.append(
                {
                    "attention_same_fine": (a @ a.T)[same_fine & others],
                    "attention_same_superclass": (a @ a.T)[same & ~same_fine],
                    "attention_other_superclass": (a @ a.T)[~same],
                    "attention_to_self": weights.diagonal(dim1=1, dim2=2).flatten(),
                    "alignment": (v @ v.T)[same & others],
                }
            )
    pooled = {name: torch.cat([batch[name] for batch in values]) for name in values[0]}
    return {name: round(pairs.mean().item(), 4) for name, pairs in pooled.items() if len(pairs)}


def _shuffled(count: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).permutation(count))


def _accuracy(probabilities: Tensor, labels: Tensor) -> float:
    if not probabilities.isfinite().all():
        raise Diverged("Training diverged: the model's outputs are not finite. Lower lr.")
    return round(100 * (probabilities.argmax(1) == labels).double().mean().item(), 2)
