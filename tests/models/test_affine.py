"""The CPU's layers that skip zeros, against PyTorch's."""

import pytest
import torch

from mfrl.models.networks import Layers
from mfrl.models.optimiser import orthogonalised


@pytest.mark.parametrize("seed", range(8))
def test_outputs_and_gradients_of_two_orders_match(seed):
    torch.manual_seed(seed)
    rows, *sizes = torch.randint(1, 200, (5,)).tolist()
    parts = [
        (torch.randn(rows, size) * (torch.rand(rows, size) < 0.3)).requires_grad_() for size in sizes[: 1 + seed % 2]
    ]
    layers = Layers(sum(part.shape[1] for part in parts), [128, 64] if seed < 2 else sizes[2:])
    leaves, results = [*layers.parameters(), *parts], []
    for forward in (layers, lambda *given: torch.nn.Sequential.forward(layers, torch.cat(given, 1))):
        out = forward(*parts)
        first = torch.autograd.grad(out.square().mean(), leaves, retain_graph=True)
        (slope,) = torch.autograd.grad(out.square().mean(), parts[0], create_graph=True)
        results.append([out, *first, *torch.autograd.grad(slope.square().sum(), leaves)])
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


def test_a_number_that_is_not_finite_shows_and_a_wrong_width_is_refused():
    assert Layers(70, [64])(torch.full((2, 70), torch.nan)).isnan().all()
    with pytest.raises(RuntimeError):
        Layers(70, [64])(torch.ones(2, 71))


def test_muons_polynomials_bring_singular_values_near_one():
    for small in torch.logspace(-2, 0, 50).tolist():
        values = torch.tensor([small, (1 - small**2) ** 0.5 + 1e-9])
        assert abs(orthogonalised(values.diag())[0, 0] - 1) < 0.3
