"""The losses against loops written from the paper's equations, and against another library."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytorch_metric_learning import losses as theirs
from pytorch_metric_learning import reducers

from sclre import losses

label_lists = st.lists(st.integers(0, 3), min_size=1, max_size=9)
temperatures = st.sampled_from([0.05, 0.2, 0.5, 2.0])


def vectors(count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(count, 6, dtype=torch.float64, generator=generator).requires_grad_()


def e(a, b, tau):
    return torch.exp(a @ b / (a.norm() * b.norm()) / tau)


def equation_4(v, labels, tau):
    """For each image, its loss with each of its positives."""
    for i, label in enumerate(labels):
        negatives = sum(e(v[i], v[k], tau) for k, other in enumerate(labels) if other != label)
        positives = [
            e(v[i], v[j], tau) for j, other in enumerate(labels) if other == label and j != i
        ]
        yield [-torch.log(p / (p + negatives)) for p in positives]


def assert_agree(ours, reference, v):
    reference = reference + 0 * v.sum()  # an empty sum has no graph
    torch.testing.assert_close(ours, reference, atol=1e-7, rtol=1e-6)
    gradients = [torch.autograd.grad(loss, v)[0] for loss in (ours, reference)]
    torch.testing.assert_close(*gradients, atol=1e-7, rtol=1e-6)


@given(label_lists, temperatures, st.sampled_from(["mean", "sum", "pairs"]))
def test_contrastive_is_equation_5(labels, tau, scale):
    v = vectors(len(labels))
    terms = list(equation_4(v, labels, tau))
    printed = sum(sum(row) / len(row) for row in terms if row)
    pairs = sum(map(sum, terms)) / (2 * len(v))
    reference = {"sum": printed, "mean": printed / len(v), "pairs": pairs}[scale]
    assert_agree(
        losses.contrastive_adjustment_loss(v, torch.tensor(labels), tau, scale), reference, v
    )


@given(label_lists, temperatures)
def test_targeted_is_equation_6(labels, tau):
    v, anchors = vectors(len(labels)), vectors(4, seed=1).detach()
    reference = -sum(
        torch.log(e(row, anchors[label], tau) / sum(e(row, anchor, tau) for anchor in anchors))
        for row, label in zip(v, labels, strict=True)
    ) / len(v)
    assert_agree(
        losses.targeted_adjustment_loss(v, torch.tensor(labels), anchors, tau), reference, v
    )


@given(label_lists, temperatures)
def test_supcon_is_khoslas_equation_2(labels, tau):
    v, reference = vectors(len(labels)), 0
    for i, label in enumerate(labels):
        others = {j: e(v[i], v[j], tau) for j in range(len(v)) if j != i}
        terms = [
            -torch.log(p / sum(others.values())) for j, p in others.items() if labels[j] == label
        ]
        reference += sum(terms) / max(1, len(terms)) / len(v)
    assert_agree(losses.supcon_loss(v, torch.tensor(labels), tau), reference, v)


@pytest.mark.parametrize("tau", [0.1, 0.5])
def test_agree_with_pytorch_metric_learning(tau):
    v, labels = vectors(12), torch.tensor([0, 1, 2, 0, 0, 1, 2, 2, 2, 0, 1, 0])
    per_anchor = theirs.NTXentLoss(tau, reducer=reducers.PerAnchorReducer())
    assert_agree(losses.contrastive_adjustment_loss(v, labels, tau), per_anchor(v, labels), v)
    assert_agree(losses.supcon_loss(v, labels, tau), theirs.SupConLoss(tau)(v, labels), v)
    simclr = theirs.SelfSupervisedLoss(theirs.NTXentLoss(tau))
    assert_agree(losses.nt_xent_loss(v[:6], v[6:], tau), simclr(v[:6], v[6:]), v)
    anchors = vectors(3, seed=1).detach()
    against_anchors = theirs.NTXentLoss(tau)(v, labels, ref_emb=anchors, ref_labels=torch.arange(3))
    assert_agree(losses.targeted_adjustment_loss(v, labels, anchors, tau), against_anchors, v)


def test_total_is_equation_7():
    assert losses.sclre_loss(1.0, 10.0, 100.0, alpha=0.3, lambda_=0.2) == pytest.approx(23.7)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("labels", [[1, 1, 1, 1], [0, 1, 2, 3], [2]])
def test_degenerate_batches_stay_finite(labels, dtype):
    v, labels = vectors(len(labels)).detach().to(dtype).requires_grad_(), torch.tensor(labels)
    contrastive = losses.contrastive_adjustment_loss(v, labels, 0.01)
    assert contrastive == 0
    total = contrastive + losses.supcon_loss(v, labels, 0.01) + losses.nt_xent_loss(v, v, 0.01)
    total += losses.targeted_adjustment_loss(v, labels, losses.target_anchors(4, 6).to(dtype), 0.01)
    total.backward()
    assert math.isfinite(total.item()) and v.grad.isfinite().all()


@given(st.integers(2, 128), st.sampled_from([None, 0.29]))
def test_anchors_are_equiangular(count, cosine):
    anchors = losses.target_anchors(count, 128, cosine)
    expected = torch.full((count, count), cosine or -1 / (count - 1)).fill_diagonal_(1)
    torch.testing.assert_close(anchors @ anchors.T, expected, atol=1e-5, rtol=0)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="temperature"):
        losses.contrastive_adjustment_loss(vectors(2), torch.tensor([0, 1]), 0)
    with pytest.raises(ValueError, match="count"):
        losses.target_anchors(1, 128)
