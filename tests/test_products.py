import pytest
import torch
from torch.nn import functional as F

from sclre.products import Linear


@pytest.mark.parametrize("shape", [(1, 5), (3, 5), (2, 7, 5), (4, 50, 50, 5)])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_linear_is_torchs(shape, bias, dtype):
    torch.manual_seed(0)
    layer, inputs = Linear(5, 3, bias, dtype=dtype), torch.randn(shape, dtype=dtype)
    torch.testing.assert_close(layer(inputs), F.linear(inputs, layer.weight, layer.bias))
