import time

import pytest
import torch

from mfrl.envs import Neighbourhood, Scenario, Unit, make
from mfrl.envs.battle.rules.scenarios import BATTLE, COMBINED_ARMS
from mfrl.models.acting import decide
from mfrl.models.embeddings import effective_rank

UP, LEFT, STAY, RIGHT, STRIKE_UP, STRIKE_RIGHT, STRIKE_DOWN_RIGHT = 2, 5, 6, 7, 14, 17, 20


def placed(*groups, units=BATTLE.units, **options):
    """With landmarks, red's frame is the map's, so its choices are actions."""
    return make(Scenario("placed", units, deploy=lambda _: groups), landmarks=True, **options)


def nonzero(row):
    return {index: value for index, value in enumerate(row.tolist()) if value}


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"radius": 2}, {RIGHT: 1}),
        ({}, {RIGHT: 2, STRIKE_UP: 1}),
        ({"over": "army"}, {RIGHT: 2, STRIKE_UP: 1, STAY: 1}),
    ],
)
def test_counts_are_of_living_allies_and_not_oneself(asked, expected, backend, neighbours_of):
    battle = placed([(10, 10), (11, 10), (10, 14), (6, 10), (10, 30), (9, 10)], [(12, 10)], **backend)
    battle.state.action[0] = torch.tensor([0, RIGHT, RIGHT, STRIKE_UP, STAY, 1, 2])
    battle.alive[0, 5] = False
    assert nonzero(neighbours_of(battle, **asked)[0, 0]) == expected


def test_the_mean_action_is_each_unit_types_counts_over_their_sum(trainer, neighbours_of):
    battle = placed([(10, 10), (11, 10)], [(10, 11), (10, 12)], [(14, 10)], [(15, 10)], units=COMBINED_ARMS.units)
    battle.state.action[0, 3] = RIGHT
    counts = neighbours_of(battle)[0, :1]
    mean_field = trainer("env=combined_arms", "algo.mean_field.kind=action").learners[0].model.mean_field
    assert nonzero(mean_field(None, counts.float())[0]) == {STAY: 1, 25 + STAY: 0.5, 25 + RIGHT: 0.5}


def test_intentions_are_allies_claims_on_the_cells_of_ones_own_actions(backend, neighbours_of):
    red = [(10, 10), (10, 9), (11, 11), (9, 10), (8, 10), (10, 12)]
    battle = placed(red, [(11, 10), (12, 11)], **backend)
    # Two strike the enemy to the first agent's right, one steps up from its left, and one takes that place.
    choices = [-1, STRIKE_DOWN_RIGHT, STRIKE_UP, UP, RIGHT, -1, STAY, STRIKE_RIGHT]
    seen = nonzero(neighbours_of(battle, choices, form="intentions", waves=8)[0, 0])
    up_left, two_left, down_right = 1, 4, 11
    assert seen == {STRIKE_RIGHT: 2, UP: 1, down_right: 1, up_left: 1, two_left: -1}


def test_hits_are_counted_in_the_viewers_own_damage():
    units = Unit(name="weak", damage=2), Unit(name="strong", damage=4)
    battle = placed([(10, 10)], [(10, 9), (11, 11)], [(11, 10)], [], units=units)
    battle.state.health[0, 3] = 8
    observation = battle.observer(Neighbourhood(form="intentions", waves=2)).observe(battle)
    observation.announce(torch.tensor([2]), torch.tensor([STRIKE_UP]))
    inputs = observation.inputs(torch.tensor([0, 1]), wave=1)
    assert inputs.targets.sum(1).tolist() == [5, 3]  # an agent dies below 0, not at it
    assert inputs.neighbours[[0, 1], [STRIKE_RIGHT, STRIKE_DOWN_RIGHT]].tolist() == [2, 1]
    assert inputs.neighbours[:, -1].tolist() == [1, 1]


def test_each_neighbour_has_its_offset_health_army_and_action(backend, neighbours_of):
    battle = placed([(10, 10), (10, 8), (20, 20)], [(11, 10)], **backend)
    battle.state.health[0, 3], battle.state.action[0] = 5, RIGHT
    enemy, ally, padding = neighbours_of(battle, form="features", radius=4, most=3)[0, 0] / 64
    assert nonzero(enemy) == {0: 1, 1: 0.25, 3: 0.5, 4: 1, 5: 1}
    assert nonzero(ally) == {0: 1, 2: -0.5, 3: 1, 5: 1, 6 + RIGHT: 1}
    assert not padding.any()


@pytest.mark.parametrize("form", ["counts", "features", "intentions"])
@pytest.mark.parametrize("turn", [lambda x, y: (44 - x, y), lambda x, y: (x, 44 - y), lambda x, y: (y, x)])
def test_a_turned_battle_looks_the_same_and_the_same_choice_turns_with_it(turn, form):
    def first_agent(place):
        groups = [place(20, 20), place(19, 21)], [place(21, 21), place(24, 21)]
        battle = make(Scenario("placed", deploy=lambda _: groups))
        observer = battle.observer(Neighbourhood(form=form))
        observation = observer.observe(battle)
        observation.announce(torch.tensor([1]), torch.tensor([STAY]))
        seen, *rest = observation.inputs(torch.tensor([0]))
        battle.play(observation.actions(torch.tensor([[3, STAY, STAY, STAY]])))
        return [seen[:, : observer._view.width], *rest], battle.board.position(battle.state.cell[0, 0])

    (inputs, moved), (inputs_too, moved_too) = first_agent(lambda x, y: (x, y)), first_agent(turn)
    assert all(map(torch.equal, inputs, inputs_too))
    assert inputs[1].any() and inputs[2].sum() == 14  # the moves, and one attack
    assert turn(*moved) == moved_too


def test_each_agent_chooses_once_and_sees_exactly_the_waves_before_its_own(trainer):
    built = trainer("algo.mean_field.kind=intention", "algo.mean_field.waves=4", "self_play.past_share=0")
    worlds, observer = built.worlds, built.observer
    decision = decide(observer.observe(worlds), built.actor.assignments, worlds.alive, built.random)
    (made,), replayed = decision.passes, observer.observe(worlds)
    rows, heard = made.rows, made.inputs.neighbours.tensor_split(4)
    assert sorted(rows.tolist()) == worlds.alive.view(-1).nonzero()[:, 0].tolist() != rows.tolist()
    assert torch.cat([each.sort().values for each in decision.order.take(rows).tensor_split(4)]).tolist() == [
        *range(len(rows))
    ]
    assert not heard[0].any() and heard[3][:, :-1].any()
    assert torch.equal(made.inputs.observation, replayed.features[rows])
    for wave, (own, choice) in enumerate(zip(rows.tensor_split(4), made.choice.tensor_split(4), strict=True)):
        assert torch.equal(heard[wave], replayed.neighbours(own, wave))
        replayed.announce(own, choice)


def test_the_hits_that_allies_promise_reach_the_scorer_of_attacks(trainer):
    built = trainer("algo=mfq")
    model, inputs = built.learners[0].model, built.observer.observe(built.worlds).inputs(torch.tensor([0]))
    inputs.targets[0, -1], inputs.neighbours[0, -2] = 3, 2  # of three hits, one is still needed
    model.scorer.tables.data[1] = torch.arange(7.0)
    assert model.encode(inputs).scores[0, -1] == model.scorer.GAIN * 1


def test_in_training_the_worlds_are_told_who_chose_first(trainer, monkeypatch):
    built, orders = trainer("algo.mean_field.waves=4"), []
    play = built.worlds.play
    monkeypatch.setattr(built.worlds, "play", lambda actions, order: (orders.append(order), play(actions, order))[1])
    built.actor.step()
    acted, waves = built.learners[0].buffer.fields["acted"][0], built.learners[0].buffer.fields["neighbours"][0, :, -1]
    assert waves[acted][orders[0].view(-1)[acted].argsort()].unique_consecutive().tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(("algo", "kind"), [("mffp", "learned_intention"), ("mfq", "learned"), ("mfac", "learned")])
def test_the_encoder_learns_from_the_game_and_keeps_its_rank(trainer, algo, kind):
    def encoders(*overrides):
        built = trainer(f"algo={algo}", f"algo.mean_field.kind={kind}", *overrides)
        populations = built.learners[0].model.mean_field.populations
        before = [each.embedding.features(each.types).detach() for each in populations]
        while built.progress.updates < 30:
            built.iterate(time.perf_counter())
        return before, [each.embedding.features(each.types).detach() for each in populations]

    for before, after in zip(*encoders("algo.mean_field.rank_penalty=0"), strict=True):
        assert (before - after).abs().max() > 0.01
    assert effective_rank(encoders()[1][0]) > 8


def test_an_iterated_mean_action_is_that_of_this_steps_choices(trainer):
    def first_counts(iterations):
        built = trainer("algo=mfq", "algo.mean_field.kind=action", f"algo.mean_field.iterations={iterations}")
        built.iterate(time.perf_counter())
        return built.learners[0].buffer.fields["neighbours"][0].sum(0)

    assert first_counts(1).nonzero().tolist() == [[STAY]]
    assert first_counts(2).count_nonzero() > 5
