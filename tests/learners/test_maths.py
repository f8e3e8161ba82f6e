"""The learners' equations, against values worked out by hand."""

import math
import time

import pytest
import torch

from mfrl.envs.worlds import Outcome
from mfrl.learners.actor_critic import advantages
from mfrl.learners.experience import Experience
from mfrl.models.networks import Inputs, boltzmann, sample
from mfrl.models.optimiser import Optimiser

BOTH = torch.ones(1, 2, dtype=torch.bool)


def played(trainer, *overrides):
    built = trainer(*overrides)
    for _ in range(3):
        built.iterate(time.perf_counter(), [])
    return built


def test_the_mean_field_value_is_an_expectation_not_a_maximum():
    assert boltzmann(torch.tensor([[0.0, 1.0]]), BOTH, 1.0).value.item() == pytest.approx(0.731, abs=1e-3)
    assert boltzmann(torch.tensor([[0.0, 1.0]]), torch.tensor([[True, False]]), 1.0).value.item() == 0


@pytest.mark.parametrize("temperature", [0.1, 1, 10])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_actions_follow_the_boltzmann_policy(temperature, device):
    q, allowed = torch.tensor([9.0, 0, 1, 9]).expand(50_000, 4), torch.tensor([False, True, True, False])
    policy = boltzmann(q, allowed, temperature).policy.to(device)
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


def test_the_q_loss(trainer):
    built = played(trainer, "algo=mfq", "algo.discount=0.5", "env.max_cycles=40")
    learner, experience = built.learners[0], built.experience
    with torch.no_grad():
        for network, base in ((learner.network, 1.0), (learner.target, 3.0)):
            network.duel.weight.zero_()
            network.duel.bias.zero_()[0] = base
    samples = experience.samples(learner.owned)[:2]
    experience.flat["reward"][samples] = torch.tensor([2.0, 4.0])
    experience.flat["terminated"][samples] = torch.tensor([False, True])
    assert learner.loss(samples)[0].item() == pytest.approx(((2 + 0.5 * 3 - 1) ** 2 + (4 - 1) ** 2) / 2)


def test_the_target_network_trails_at_its_rate(trainer):
    learner = trainer("algo=mfq", "algo.target_rate=0.25").learners[0]
    learner.target_weights.fill_(1)
    learner.optimiser.weights.fill_(5)
    learner.after_update()
    assert learner.target.duel.bias.unique().tolist() == [2]


def test_the_actor_critics_value_is_the_mean_of_q_under_its_policy(trainer):
    built = played(trainer, "algo=mfac")
    estimates = built.learners[0].network(built.experience.inputs(torch.arange(5)))
    q = torch.stack([estimates.q(torch.full((5, 1), action)) for action in range(21)], 1)
    torch.testing.assert_close((estimates.policy * q).sum(1), estimates.value)


@pytest.mark.parametrize(
    ("overrides", "in_policy", "in_value"),
    [(["algo=mfq"], True, True), (["algo=mfac"], False, True), (["algo=mfac", "algo.field_in_actor=true"], True, True)],
)
def test_where_the_mean_action_enters(trainer, overrides, in_policy, in_value):
    built = trainer(*overrides)
    observation, allowed = (part.flatten(0, 1) for part in built.sensor.read())
    census = built.sensor.census().flatten(0, 1)
    one, other = (
        built.learners[0].network(Inputs(observation, each, allowed)) for each in (census, census.flip(1) + 1)
    )
    assert (not torch.equal(one.policy, other.policy), not torch.equal(one.value, other.value)) == (in_policy, in_value)


@pytest.mark.parametrize("algo", ["il", "ac"])
def test_the_twins_have_no_mean_field(trainer, algo):
    assert played(trainer, f"algo={algo}").experience.flat["census"].shape[1] == 0


def test_the_replay_wraps_round_and_never_offers_its_newest_step():
    def inputs(step):
        return Inputs(torch.full((2, 1), step), torch.zeros(2, 0), BOTH.expand(2, 2))

    experience = Experience(inputs(0), steps=3, memory_mb=1, on_policy=False)
    for step in range(5):
        acted = torch.tensor([[True, step != 3]])
        experience.add(inputs(step), torch.zeros(1, 2), acted, Outcome(torch.zeros(1, 2), ~acted))
    samples = experience.samples(torch.tensor([True, True]))
    assert experience.take("observation", samples)[:, 0].tolist() == [3, 2, 2]
    assert experience.take("observation", experience.following(samples))[:, 0].tolist() == [4, 3, 3]


def test_the_replay_stays_within_its_memory(trainer):
    experience = trainer("algo=mfq", "memory_mb=0.05").experience
    assert 0.03e6 < sum(field.nbytes for field in experience.fields.values()) <= 0.05e6


def test_each_sample_is_replayed_once_on_average(trainer):
    built = played(trainer, "algo=mfq", "self_play.past_share=0")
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
