"""Models are plain PyTorch, and the fast pass changes none of their numbers."""

import copy
import random
import time
from collections import Counter

import pytest
import torch
from torch import nn

import mfrl
from mfrl.core.products import Table
from mfrl.envs import battle_v4
from mfrl.fast.acceleration import accelerated
from mfrl.fast.affine import Affine
from mfrl.models import Inputs
from mfrl.models.optimiser import orthogonalised


def model_and_inputs(trainer, *keys, rows=16):
    built = trainer(*keys)
    built.actor.roll_out(4, lambda *_: False)
    learner = built.learners[0]
    inputs = learner.buffer.inputs(torch.randint(4 * len(learner.buffer.slots), (rows,)))
    inputs.observation.random_(-64, 64).mul_(torch.rand(inputs.observation.shape) < 0.3)
    learner.weights.vector.add_(torch.randn_like(learner.weights.vector), alpha=0.05)
    return learner.model, inputs


@pytest.fixture
def products(monkeypatch):
    """The fast products that have been taken."""
    taken, product = [], Table.product
    monkeypatch.setattr(Table, "product", lambda *given: taken.append(given[1].dtype.name) or product(*given))
    return taken


@pytest.mark.parametrize("seed", range(15))
def test_the_fast_pass_equals_the_plain_model_in_outputs_and_gradients_of_two_orders(trainer, products, seed):
    draw = random.Random(seed)
    algo = ["mfq", "mfac", "il", "ac", "mffp"][seed % 5]
    sizes = ["hidden", "feature_hidden", "critic_hidden", *["field_hidden"] * algo.startswith("mf")]
    keys = [f"network.{key}={[draw.randint(1, 140) for _ in range(draw.randint(0, 2))]}" for key in sizes]
    keys += draw.choice([[], ["algo.normalise=true"], ["algo.mean_field.kind=action"] * algo.startswith("mf")])
    keys += ["algo.learner=q"] * (algo in ("mfq", "il") and seed < 10)
    model, inputs = model_and_inputs(trainer, f"algo={algo}", f"seed={seed}", *keys, rows=draw.randint(1, 200))
    leaves = list(model.parameters())

    def results():
        estimates = model(inputs)
        loss = estimates.value.square().mean() + estimates.policy.square().mean()
        first = torch.autograd.grad(loss, leaves, retain_graph=True, materialize_grads=True)
        slopes = torch.autograd.grad(loss, leaves, create_graph=True, materialize_grads=True)
        second = torch.autograd.grad(sum(each.square().sum() for each in slopes), leaves, materialize_grads=True)
        return [each / (1 + each.abs().max()) for each in (estimates.policy, estimates.value, *first, *second)]

    products.clear()
    plain = results()
    assert not products
    with accelerated([model]):
        torch.testing.assert_close(results(), plain, atol=2e-3, rtol=0)
    with accelerated([model], frozen=True), torch.no_grad():
        frozen = [model(inputs).value for _ in range(2)]
    torch.testing.assert_close(frozen, [model(inputs).value] * 2, atol=1e-4, rtol=1e-4)
    assert products and not any("forward" in vars(each) for each in model.modules())


def test_the_default_model_reads_the_stored_bytes(trainer, products):
    built = trainer()
    products.clear()
    built.iterate(time.perf_counter())
    assert "int8" in products


def hang_hooks(model):
    """On each layer that has a part in its output. They count calls, with and without gradients."""
    calls = Counter()
    layers = {name: each for name, each in model.named_modules() if not isinstance(each, nn.Sequential) or len(each)}
    for name, layer in layers.items():
        layer.register_forward_hook(lambda *_, name=name: calls.update([(name, torch.is_grad_enabled())]))
    return layers.keys() - {""}, calls


@pytest.mark.parametrize("algo", ["mfq", "mfac"])
def test_a_hook_on_each_layer_fires_in_training(trainer, algo):
    built = trainer(f"algo={algo}")
    names, calls = hang_hooks(built.learners[0].model)
    built.iterate(time.perf_counter())
    assert len(names) > 8 and all(calls[name, False] and calls[name, True] for name in names)


def test_a_hook_on_each_layer_fires_in_play():
    policy, worlds = mfrl.load_policy("champion"), mfrl.envs.make("battle", map_size=16)
    player, env = policy.player(worlds), battle_v4.parallel_env(map_size=16, **policy.env_options)
    policy.reset(map_size=16)
    hooked = [hang_hooks(model) for model in (*player.models, *policy.modules)]
    player(worlds.alive)
    policy.reset(map_size=16)
    policy({agent: seen for agent, seen in env.reset()[0].items() if agent.startswith("red")})
    assert all(calls[name, False] for names, calls in hooked for name in names)


def test_a_hook_that_is_hung_during_the_pass_sees_the_plain_numbers(trainer):
    model, inputs = model_and_inputs(trainer)
    for layer in (model.network, model.network.trunk[0], model.actor):
        seen = []
        with accelerated([model]), layer.register_forward_pre_hook(lambda _, given, seen=seen: seen.append(given[0])):
            fast = model(inputs)
        with layer.register_forward_pre_hook(lambda _, given, seen=seen: seen.append(given[0])):
            torch.testing.assert_close((fast, seen[0]), (model(inputs), seen[1]), atol=1e-4, rtol=1e-4)


def test_a_swapped_activation_changes_the_output_with_the_pass_too(trainer):
    model, inputs = model_and_inputs(trainer)
    before = model(inputs).value
    model.network.trunk[1] = nn.Tanh()
    with accelerated([model]):
        fast = model(inputs).value
    torch.testing.assert_close(fast, model(inputs).value)
    assert not torch.allclose(fast, before, atol=0.01)


def test_a_copy_that_is_made_during_the_pass_has_weights_of_its_own(trainer):
    model, inputs = model_and_inputs(trainer)
    with accelerated([model]):
        before, twin = model(inputs).value, copy.deepcopy(model)
        model.network.trunk[0].weight.data.zero_()
    torch.testing.assert_close(twin(inputs).value, before)


@pytest.mark.parametrize("keys", ["algo=mfq", "algo=mfac", "algo=mffp algo.normalise=true"])
def test_vmap_runs_over_an_ensemble(trainer, keys):
    models, (inputs, *_) = zip(
        *(model_and_inputs(trainer, *keys.split(), f"seed={seed}") for seed in range(3)), strict=True
    )

    def of_one(state):
        return torch.func.functional_call(models[0], state, (inputs,))[1:3]

    expected = [torch.stack(each) for each in zip(*(model(inputs)[1:3] for model in models), strict=True)]
    for accelerate in ([], models):
        with accelerated(accelerate):
            found = torch.func.vmap(of_one)(torch.func.stack_module_state(models))
        torch.testing.assert_close(list(found), expected, atol=1e-4, rtol=1e-4)


def test_vmap_runs_over_batches_with_the_pass_too(trainer):
    model, inputs = model_and_inputs(trainer)
    with accelerated([model]):
        found = torch.func.vmap(lambda own: model(own).value)(Inputs(*(each.unflatten(0, (2, 8)) for each in inputs)))
    torch.testing.assert_close(found.flatten(), model(inputs).value)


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


def test_a_number_that_is_not_finite_shows_and_a_wrong_width_is_refused():
    layer = Affine(torch.ones(64, 70), torch.zeros(64), rectify=True)
    assert layer(torch.full((2, 70), torch.nan)).isnan().all()
    with pytest.raises(RuntimeError):
        layer(torch.ones(2, 71))


def test_muons_polynomials_bring_singular_values_near_one():
    for small in torch.logspace(-2, 0, 50).tolist():
        values = torch.tensor([small, (1 - small**2) ** 0.5 + 1e-9])
        assert abs(orthogonalised(values.diag())[0, 0] - 1) < 0.3
