"""The learners' equations, against values worked out by hand."""

import math
import time

import pytest
import torch

import mfrl.envs
from mfrl.envs.observers import Inputs
from mfrl.learners.actor_critic import advantages
from mfrl.learners.buffer import Job, StepBuffer
from mfrl.models.acting import Pass
from mfrl.models.distributions import sample
from mfrl.models.model import AttackScorer
from mfrl.models.optimiser import Optimiser


def played(trainer, *overrides):
    built = trainer(*overrides)
    for _ in range(3):
        built.iterate(time.perf_counter())
    return built


def estimates(trainer, q, allowed, temperature):
    model = trainer("env=squeeze", "env.agents=2", "algo=mfq", "device=cpu", base=[]).learners[0].model
    model.temperature.fill_(temperature)
    return model.estimates(torch.tensor([q]), torch.tensor([allowed]))


def test_the_mean_field_value_is_an_expectation_not_a_maximum(trainer):
    assert estimates(trainer, [0.0, 1], [True, True], 1).value.item() == pytest.approx(0.731, abs=1e-3)
    assert estimates(trainer, [0.0, 1], [True, False], 1).value.item() == 0


@pytest.mark.parametrize("temperature", [0.1, 1, 10])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_actions_follow_the_boltzmann_policy(trainer, temperature, device):
    policy = estimates(trainer, [9.0, 0, 1, 9], [False, True, True, False], temperature).policy
    policy = policy.expand(50_000, 4).to(device)
    counts = sample(policy, torch.Generator(device).manual_seed(0)).cpu().bincount(minlength=4)
    assert counts[0] == counts[3] == 0
    assert counts[2] / 50_000 == pytest.approx(1 / (1 + math.exp(-1 / temperature)), abs=0.007)


def test_death_ends_a_return_and_a_time_limit_does_not():
    # Three agents earn 1 and then 2. The first goes on, the second dies, the third runs out of time.
    reward = torch.tensor([[1.0] * 3, [2.0] * 3, [4.0, 0, 0], [0.0] * 3])
    value = torch.tensor([[3.0] * 3, [5.0] * 3, [8.0] * 3, [10.0] * 3])
    acted = torch.tensor([[True] * 3, [True] * 3, [True, False, False], [True] * 3])
    terminated = torch.zeros(4, 3, dtype=torch.bool)
    terminated[1, 1] = True
    assert advantages(reward, value, terminated, acted, discount=0.5, gae_lambda=0.5).tolist() == [
        [0.5 + 0.25 * 1.25, 0.5 + 0.25 * -3, 0.5 + 0.25 * 1],
        [1 + 0.25 * 1, 2 - 5, 2 + 0.5 * 8 - 5],
        [4 + 0.5 * 10 - 8, 0, 0],
        [0, 0, 0],
    ]


def test_the_target_network_trails_at_its_rate(trainer):
    learner = trainer("algo=mfq", "algo.target_rate=0.25").learners[0]
    learner.target_weights.vector.fill_(1)
    learner.weights.vector.fill_(5)
    learner.after_update()
    assert learner.target.duel.bias.unique().tolist() == [2]


def test_the_actor_critics_value_is_the_mean_of_q_under_its_policy(trainer):
    learner = played(trainer, "algo=mfac", "algo.critic=q").learners[0]
    estimates = learner.model(learner.buffer.inputs(torch.arange(5)))
    q = torch.stack([estimates.q(torch.full((5, 1), action)) for action in range(21)], 1)
    torch.testing.assert_close((estimates.policy * q).sum(1), estimates.value)


@pytest.mark.parametrize(
    ("kind", "overrides", "in_policy"),
    [
        ("action", ["algo=mfq"], True),
        ("action", ["algo=mfac"], False),
        ("action", ["algo=mfac", "algo.field_in_actor=true"], True),
        ("intention", ["algo=mfac"], True),
        ("intention", ["algo=mfac", "algo.field_in_actor=false"], False),
    ],
)
def test_where_the_mean_field_enters(trainer, kind, overrides, in_policy):
    built = played(trainer, f"algo.mean_field.kind={kind}", *overrides)
    inputs = built.observer.observe(built.worlds).inputs(torch.arange(built.worlds.alive.numel()))
    one, other = map(built.learners[0].model, (inputs, inputs._replace(neighbours=inputs.neighbours.flip(1) + 1)))
    assert torch.equal(one.policy, other.policy) != in_policy and not torch.equal(one.value, other.value)


def test_the_scorer_adds_one_entry_for_the_hits_needed_and_one_for_those_left():
    scorer = AttackScorer()
    scorer.tables.data = torch.stack([torch.arange(7.0), 10 * torch.arange(7.0)]) / scorer.GAIN
    needed = torch.tensor([[5, 2]])
    assert scorer(needed, torch.tensor([[1, 3]]))[0].tolist() == pytest.approx([45, 2])
    assert scorer(needed, None)[0].tolist() == pytest.approx([55, 22])


@pytest.mark.parametrize(("algo", "twin"), [("mfq", "il"), ("mfac", "ac")])
def test_a_twin_has_everything_but_the_mean_field(trainer, algo, twin):
    one, other = trainer(f"algo={algo}"), trainer(f"algo={twin}")
    assert other.learners[0].buffer.flat["neighbours"].shape[1] == 0
    differing = {"algo": {"name", "mean_field"}, "env": {"rewards"}, "run_dir": True}
    assert one.config.model_dump(exclude=differing) == other.config.model_dump(exclude=differing)


def test_the_replay_keeps_its_own_slots_wraps_round_and_never_offers_its_newest_step():
    def inputs(values):
        nothing = values[:, None][:, :0]
        return Inputs(values[:, None], nothing, torch.ones(len(values), 2, dtype=torch.bool), nothing, nothing)

    worlds = mfrl.envs.make("squeeze", agents=3)
    buffer = StepBuffer(Job(torch.tensor([0, 2]), worlds, None, inputs(torch.tensor([0])), 8, memory_mb=1), steps=3)
    for step in range(5):
        rows, acted = torch.tensor([2, 0]), torch.tensor([[True, True, step != 3]])
        buffer.advance()
        buffer.write(Pass(rows, inputs(10 * step + rows), rows, {}, None), {"acted": acted})
    samples = buffer.samples()
    assert buffer.take("observation", samples)[:, 0].tolist() == [30, 20, 22]
    assert buffer.take("observation", buffer.following(samples))[:, 0].tolist() == [40, 30, 32]


def test_the_replay_stays_within_its_memory(trainer):
    buffer = trainer("algo=mfq", "memory_mb=0.05", "self_play.past_share=0").learners[0].buffer
    assert 0.03e6 < sum(field.nbytes for field in buffer.fields.values()) <= 0.05e6


def test_each_sample_is_replayed_once_on_average(trainer):
    built = played(trainer, "algo=mfq", "self_play.past_share=0", "algo.reuse=1")
    assert built.progress.updates == built.progress.agent_steps // 64


def test_the_optimiser_is_adam_with_clipping():
    torch.manual_seed(0)
    ours, theirs = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    theirs.load_state_dict(ours.state_dict())
    optimiser, reference = Optimiser(ours, 0.1, 0.5), torch.optim.Adam(theirs.parameters(), 0.1)
    for batch in torch.randn(5, 4, 3):
        optimiser.backward(ours(batch).square().sum())
        optimiser.step()
        reference.zero_grad()
        theirs(batch).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        reference.step()
    torch.testing.assert_close(ours.weight, theirs.weight)


def test_muon_steps_equally_far_in_each_direction_of_the_gradient():
    layer = torch.nn.Linear(4, 2)
    optimiser, before = Optimiser(layer, 0.1, 1e9), layer.weight.detach().clone()
    optimiser.use_muon([layer.weight], 2.0)
    optimiser.backward(10 * layer.weight[0, 1] - 0.5 * layer.weight[1, 3])
    optimiser.step()
    step = (before - layer.weight.detach()) / (0.1 * 2 * 0.2 * 4**0.5)
    torch.testing.assert_close(step, torch.tensor([[0.0, 1, 0, 0], [0, 0, 0, -1]]), atol=1e-5, rtol=0.33)
