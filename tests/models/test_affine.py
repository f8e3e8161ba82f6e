"""The CPU's layers that skip zeros, against PyTorch's."""

import pytest
import torch

from mfrl.models.affine import Affine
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


@pytest.mark.parametrize("outputs", [1, 21, 32, 33, 64, 65, 128, 166, 510])
@pytest.mark.parametrize("rectify", [False, True])
def test_bytes_beside_floats_at_every_width_of_vector(outputs, rectify):
    torch.manual_seed(outputs)
    parts = torch.randint(-128, 128, (37, 70), dtype=torch.int8) * (torch.rand(37, 70) < 0.3), torch.randn(37, 5)
    leaves = [each.requires_grad_() for each in (torch.randn(outputs, 75) / 100, torch.randn(outputs), parts[1])]
    plain, given = torch.cat(parts, 1) @ leaves[0].T + leaves[1], torch.randn(37, outputs)
    outs = Affine(*leaves[:2], rectify)(*parts), plain.relu() if rectify else plain
    results = [(out, *torch.autograd.grad(out, leaves, given)) for out in outs]
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("keys", ["algo=mfq", "algo=mfac network.feature_hidden=[9]", "algo=ac network.hidden=[]"])
def test_a_network_that_takes_the_stored_bytes_sees_them_at_their_scale(trainer, keys):
    learner = trainer(*keys.split()).learners[0]
    model, inputs = learner.model, learner.buffer.inputs(torch.arange(16))
    inputs.observation.random_(-64, 64)
    plain = inputs.observation / 64
    for layer in model.network.features:
        plain = layer(plain)
    if model.mean_field.size:
        plain = torch.cat([plain, model.mean_field(None, inputs.neighbours.float()).vector], 1)
    expected = torch.nn.Sequential.forward(model.network.trunk, plain)
    torch.testing.assert_close(model.encode(inputs).for_actor, expected)


def test_a_number_that_is_not_finite_shows_and_a_wrong_width_is_refused():
    assert Layers(70, [64])(torch.full((2, 70), torch.nan)).isnan().all()
    with pytest.raises(RuntimeError):
        Layers(70, [64])(torch.ones(2, 71))


def test_muons_polynomials_bring_singular_values_near_one():
    for small in torch.logspace(-2, 0, 50).tolist():
        values = torch.tensor([small, (1 - small**2) ** 0.5 + 1e-9])
        assert abs(orthogonalised(values.diag())[0, 0] - 1) < 0.3
