import pytest
import torch
from torch.nn import functional as F

import sclre
from sclre.data.manifest import grouping
from sclre.model import DIM, HEADS, CrossInstanceAttention
from sclre.training import objectives
from sclre.training.cost import model_size
from sclre.training.networks import build_network
from sclre.training.optimisers import orthogonalised


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_attention_is_equations_1_and_2():
    attention, z = CrossInstanceAttention(), 3 * torch.randn(5, DIM)
    weights = [
        part.weight.chunk(HEADS) for part in (attention.query, attention.key, attention.value)
    ]
    for i, v in enumerate(attention(z)):
        heads = []
        for w_q, w_k, w_v in zip(*weights, strict=True):
            a = torch.stack([(w_q @ z[i]) @ (w_k @ other) / len(w_k) ** 0.5 for other in z]).exp()
            heads.append(w_v @ (a / a.sum() @ z))
        torch.testing.assert_close(v, torch.cat(heads), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("gain", [None, 1.0])
def test_a_bank_is_a_batch_of_the_image_and_the_bank(gain):
    attention, z, bank = CrossInstanceAttention(gain), torch.randn(4, DIM), torch.randn(9, DIM)
    one_by_one = torch.stack([attention(torch.cat([row[None], bank]))[0] for row in z])
    torch.testing.assert_close(attention(z, bank), one_by_one)


def test_only_the_variant_has_a_residual_path():
    z = torch.randn(4, DIM)
    for residual, expected in ((False, 0 * z), (True, z)):
        attention = CrossInstanceAttention(residual=residual)
        torch.nn.init.zeros_(attention.value.weight)
        assert torch.equal(attention(z), expected)


def test_paper_baseline_has_the_published_size():
    size = model_size(sclre.Config(dataset="cifar100-7", recipe="paper", method="baseline"))
    assert (round(size["parameters_m"], 2), round(size["multiply_adds_g"], 2)) == (23.51, 1.30)


def test_released_recipe_has_the_size_of_the_authors_network():
    # Theirs counts 24.73 M with two layers that it never calls: 2048 x 4 and 128 x 4, with biases.
    size = model_size(sclre.Config(dataset="cifar100-4", recipe="released"))
    assert round(size["parameters_m"] + (2049 + 129) * 4 / 1e6, 2) == 24.73


def test_supcons_probe_does_not_train_the_encoder(tiny):
    config = tiny.replace(method="supcon")
    network = build_network(config, grouping(config.dataset)).cpu()
    objectives.cross_entropy(network(torch.randn(4, 3, 16, 16)), torch.arange(4), config).backward()
    assert all(weight.grad is None for weight in network.backbone.parameters())
    assert all(weight.grad is not None for weight in network.classifier.parameters())


def test_methods_start_from_the_same_backbone(tiny):
    configs = sclre.grid(tiny, method=["baseline", "sclre"])
    first, second = (build_network(c, grouping(c.dataset)).backbone.state_dict() for c in configs)
    torch.testing.assert_close(first, second, atol=0, rtol=0)


@pytest.mark.parametrize("shape", [(16, 200), (200, 16)])
def test_muon_update_is_near_the_polar_factor(shape):
    matrix = torch.randn(shape)
    u, _, vt = torch.linalg.svd(matrix, full_matrices=False)
    update = orthogonalised(matrix)
    assert F.cosine_similarity(update.flatten(), (u @ vt).flatten(), dim=0) > 0.97
    assert 0.6 < torch.linalg.svdvals(update).min() < torch.linalg.svdvals(update).max() < 1.3
