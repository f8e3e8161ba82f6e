import time

import pytest
import torch

from mfrl.envs import Scenario, make
from mfrl.envs.battle.scenarios import COMBINED_ARMS
from mfrl.envs.worlds import Neighbourhood
from mfrl.models.embeddings import Embedding, Identity, effective_rank
from mfrl.models.mean_fields import Population

STAY, RIGHT, STRIKE_UP = 6, 7, 14


def means(battle, neighbourhood, embedding=None):
    sensor = battle.sensor(neighbourhood)
    sensor.read()
    types = sensor.spec.neighbour_types[0]
    return Population(types, embedding or Identity(21))(sensor.census().flatten(0, 1)[:, : len(types)])


@pytest.mark.parametrize(
    ("neighbourhood", "expected"),
    [
        (Neighbourhood(radius=2), {RIGHT: 1}),
        (Neighbourhood(radius=6), {RIGHT: 2 / 3, STRIKE_UP: 1 / 3}),
        (Neighbourhood(over="army"), {RIGHT: 2 / 4, STRIKE_UP: 1 / 4, STAY: 1 / 4}),
    ],
)
def test_the_mean_action_is_over_living_allies_and_not_oneself(neighbourhood, expected, backend):
    red, blue = [(10, 10), (11, 10), (10, 14), (6, 10), (10, 30), (9, 10)], [(12, 10)]
    battle = make(Scenario("placed", deploy=lambda _: [red, blue]), **backend)
    battle.state.action[0] = torch.tensor([0, RIGHT, RIGHT, STRIKE_UP, STAY, 1, 2])
    battle.alive[0, 5] = False
    sensor = battle.sensor(neighbourhood)
    sensor.read()
    census = sensor.census()[0, 0].float().cpu()
    assert (census / census.sum()).tolist() == pytest.approx([expected.get(action, 0) for action in range(21)])


def test_each_unit_type_has_its_own_mean_field():
    groups = [(10, 10), (11, 10)], [(10, 11), (10, 12)], [(14, 10)], [(15, 10)]
    sensor = make(Scenario("placed", COMBINED_ARMS.units, deploy=lambda _: groups)).sensor(Neighbourhood())
    sensor.read()
    assert sensor.census()[0, 0].view(2, 25)[:, STAY].tolist() == [1, 2]


@pytest.mark.parametrize("turn", [lambda x, y: (44 - x, y), lambda x, y: (x, 44 - y), lambda x, y: (y, x)])
def test_a_turned_battle_looks_the_same_and_the_same_choice_turns_with_it(turn):
    def first_agent(place):
        groups = [place(20, 20), place(19, 22)], [place(21, 21), place(24, 21)]
        battle = make(Scenario("placed", deploy=lambda _: groups))
        sensor = battle.sensor(None)
        observation, allowed = sensor.read()
        battle.play(sensor.actions(torch.tensor([[3, STAY, STAY, STAY]])))
        return observation[0, 0, : sensor._view.width], allowed[0, 0], battle.board.position(battle.state.cell[0, 0])

    (seen, allowed, moved), (seen_too, allowed_too, moved_too) = first_agent(lambda x, y: (x, y)), first_agent(turn)
    assert torch.equal(seen, seen_too)
    assert torch.equal(allowed, allowed_too)
    assert allowed.sum() == 14  # the moves, and one attack
    assert turn(*moved) == moved_too


def test_a_one_hot_encoder_gives_back_the_mean_action():
    class ActionOnly(Embedding):
        def features(self, points):
            return points[:, : self.size]

    battle = make("battle", 2, map_size=25)
    for actions in torch.randint(21, (10, *battle.alive.shape), generator=torch.Generator().manual_seed(0)):
        battle.step(actions)
    expected = means(battle, Neighbourhood())
    assert len(expected.unique()) > 10
    torch.testing.assert_close(means(battle, Neighbourhood(detailed=True), ActionOnly(21)), expected)


@pytest.mark.parametrize("algo", ["mffp", "mfq", "mfac"])
def test_the_encoder_learns_from_the_game_and_keeps_its_rank(trainer, algo):
    def encoders(*overrides):
        built = trainer(f"algo={algo}", "algo.mean_field.kind=learned", *overrides)
        populations = built.learners[0].network.mean_field.populations
        before = [each.embedding.features(each.types).detach() for each in populations]
        while built.progress.updates < 30:
            built.iterate(time.perf_counter(), [])
        return before, [each.embedding.features(each.types).detach() for each in populations]

    for before, after in zip(*encoders("algo.mean_field.rank_penalty=0"), strict=True):
        assert (before - after).abs().max() > 0.01
    assert effective_rank(encoders()[1][0]) > 8


def test_an_iterated_mean_action_is_that_of_this_steps_choices(trainer):
    def first_census(iterations):
        built = trainer("algo=mfq", f"algo.mean_field.iterations={iterations}")
        built.iterate(time.perf_counter(), [])
        return built.experience.fields["census"][0].sum(0)

    assert first_census(1).nonzero().tolist() == [[STAY]]
    assert first_census(2).count_nonzero() > 5
