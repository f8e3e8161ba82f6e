"""Shared advantages, and Q-learning on them, worked out by hand."""

from math import log

import pytest
import torch

import mfrl
from tests.learners.test_losses import SAMPLES, entropy, fix, floats, rigged

AT_ONCE = "algo.sharing={weight:0.5,after:0,warm_up:0}"
RED, ALLY, FAR_ALLY = 0, 1, 2
OUTSIDE_BATTLE = [
    "algo=mfq", "algo.learner=advantage_q", "algo.gap={start:4,end:4}", "algo.sharing={}", "algo.gae_lambda=0.5"
]  # fmt: skip


def in_a_skirmish(trainer, *overrides):
    """A learner with one step, in which five agents were paid 1 to 5, and the sum over the first one's neighbours."""
    learner = trainer(AT_ONCE, "env.map_size=20", *overrides).learners[0]
    fields, observer = learner.buffer.fields, learner.sharing.observer
    enemy, elsewhere = len(observer.team) - 1, len(observer.team)
    places = {RED: (5, 5), ALLY: (6, 5), FAR_ALLY: (12, 5), enemy: (7, 8), elsewhere: (5, 6)}
    for name, field in fields.items():
        field.fill_(name == "action_mask")
    fields["place"].fill_(observer.board.cell(1, 1))
    for reward, (slot, place) in enumerate(places.items(), 1):
        fields["place"][0, slot] = observer.board.cell(*place)
        fields["reward"][0, slot], fields["acted"][0, slot] = reward, True
    fix(learner.model.duel)
    learner.buffer.added.fill_(2)
    learner.anneal(0)
    return learner, 2 * 6 / 7 - 4 * 5 / 7 * 4 / 7


def test_a_shared_advantage_gains_from_allies_nearby_and_loses_from_enemies(trainer):
    learner, near = in_a_skirmish(trainer)
    learner.estimate_advantages()
    fields = learner.buffer.fields
    assert (fields["advantage"][0, RED], fields["shared_advantage"][0, RED]) == (1, pytest.approx(1 + 0.5 * near))


@pytest.mark.parametrize(("blind", "lost"), [(True, 0), (False, 2)])
def test_a_blind_baseline_gives_credit_for_what_a_later_wave_saw_coming(trainer, blind, lost):
    learner, near = in_a_skirmish(trainer, f"algo.sharing.blind={blind}")
    fields, seen = learner.buffer.fields, []
    fields["neighbours"][0, ALLY], fields["value"][0, ALLY] = 1, 2  # it saw a claim, and expected its reward of 2
    learner.model.register_forward_pre_hook(lambda _, given: seen.append(given[0].neighbours))
    learner.estimate_advantages()
    assert fields["shared_advantage"][0, RED] == pytest.approx(1 + 0.5 * (near - lost * 6 / 7))
    assert fields["advantage"][0, ALLY] == 0 and len(seen) == blind and not any(each.any() for each in seen)


def test_credit_is_most_of_the_old_advantage_and_the_neighbours_share(trainer):
    learner, near = in_a_skirmish(trainer, "algo=mfq", "algo.gap={start:2,end:4}", "algo.temperature.start=0.5")
    fields = learner.buffer.fields
    fields["policy"][0, :, :2] = torch.tensor([0.75, 0.25])
    learner.learn(0, torch.Generator(), lambda _: None, lambda: False)
    old = 0.25 * (0.5 * 4) * log(3)  # the two actions' Q lie temperature * gap * log 3 apart
    assert fields["credit"][0, RED] == pytest.approx(3 / 4 * old + 0.5 * near)


def test_credit_goes_to_the_newest_rollout_when_the_replay_has_wrapped_round(trainer):
    built = trainer("algo=mfq", AT_ONCE, "algo.replay=6", "algo.rollout=4")
    learner = built.learners[0]
    learner.anneal(0)
    built.actor.roll_out(8, lambda *_: False)
    learner.learn(0, torch.Generator(), lambda _: None, lambda: False)
    assert learner.buffer.fields["credit"].any(1).tolist() == [True, False, False, True, True, True]


def test_the_value_learns_own_rewards_and_the_advantage_learns_the_credit_too(trainer):
    acted_on = [[0.5, 0.5] + [0.0] * 8] * 2
    step = {"choice": [0, 1], "reward": [2.0, 4.0], "terminated": [False, True], "credit": [3.0, -1.0]}
    keys = "algo.discount=0.5", "algo.normalise=false", "algo.temperature={start:0.5,end:0.5}"
    learner = rigged(trainer, *OUTSIDE_BATTLE, *keys, policy=acted_on, **step)
    learner.anneal(0)
    fix(learner.model.duel, 1.0, 2 * log(3), 0.0)  # the value is 1, and the policy is now 3/4, 1/4
    fix(learner.target.duel, 6.0, 9.0)
    errors = 2 + 0.5 * 6 - 1, 4 - 1
    critic_loss = (errors[0] ** 2 + errors[1] ** 2) / 2
    advantage_loss = ((errors[0] + 3 - log(3)) ** 2 + (errors[1] - 1 + log(3)) ** 2) / 2
    loss, metrics = learner.loss(SAMPLES)
    assert loss.item() == pytest.approx(critic_loss + advantage_loss)
    expected = {"critic_loss": critic_loss, "advantage_loss": advantage_loss, "mean_q": 1, "entropy": entropy(0.75)}
    assert floats(metrics) == pytest.approx(expected | {"explained_variance": 0})
    (slopes,) = torch.autograd.grad(loss, learner.model.duel.bias)
    assert slopes[0].item() == pytest.approx(-sum(errors))  # whatever the credit
    q = learner.model.q(learner.buffer.inputs(SAMPLES))[0, :2]
    assert q.tolist() == pytest.approx([1 + 0.5 * log(3), 1 - 1.5 * log(3)])


def test_the_gap_and_the_temperature_rise_as_the_sharing_does(trainer):
    keys = "algo.sharing={after:10,warm_up:9}", "algo.gap={start:5,end:25}", "algo.temperature={start:0.1,end:0.1}"
    learner = trainer("algo=il", *keys).learners[0]
    for updates, share, gap in ((9, 0, 5), (14, 0.5, 15), (14, 0.5, 15), (99, 1, 25)):
        learner.optimiser.steps.fill_(updates)
        schedules = learner.anneal(0.5)
        assert (schedules["sharing"], schedules["gap"]) == (share, gap)
        assert [each.temperature.item() for each in learner.all_models] == pytest.approx([0.1 * gap] * 2)


@pytest.mark.parametrize("keys", [[], ["network.memory=4", "self_play.past_share=0.5"]])
def test_it_passes_the_check_while_it_shares(keys):
    mfrl.check("battle", "algo.sharing={after:0,warm_up:2}", *keys, algo="mfq")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("algo=il algo.sharing.blind=false", "no agent sees another's choice"),
        ("algo=mfq algo.gap.start=0.5", "algo.gap.start"),
        ("algo=mfq algo.learner=q algo.gap.start=2", "algo.learner=advantage_q"),
    ],
)
def test_a_key_that_cannot_apply_is_refused(refusal, keys, cause):
    assert cause in refusal("train", *keys.split())
