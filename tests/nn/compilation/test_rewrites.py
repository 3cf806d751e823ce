"""Each rewrite computes what it replaces."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from explore_wrappers.nn.compilation import rewrites


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.floats(width=32), min_size=1))
def test_tanh_has_a_small_relative_error(values):
    inputs = torch.cat([torch.tensor(values), torch.linspace(-1, 1, 2001)])
    actual = rewrites.CPU_OPERATOR_REWRITES["aten.tanh.default"](inputs)
    torch.testing.assert_close(actual.double(), inputs.double().tanh(), rtol=1.5e-6, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (torch.multinomial, (torch.rand(500, 5, generator=torch.Generator().manual_seed(0)), 1)),
        (torch.bernoulli, (torch.linspace(0, 1, 500),)),
        (torch.nn.functional.one_hot, (torch.arange(6).view(2, 3), 7)),
    ],
)
def test_function_gives_the_same_values_for_the_same_seed(function, args):
    results = []
    for implementation in (function, rewrites.FUNCTION_REWRITES[function]):
        torch.manual_seed(0)
        results.append((implementation(*args), torch.rand(1)))
    torch.testing.assert_close(*results, rtol=0, atol=0)
