import pytest
import torch

from mfrl.envs import InputError, Scenario, Unit, make


@pytest.mark.parametrize(("size", "each"), [(45, 81), (40, 64)])
def test_the_standard_armies(size, each):
    assert make("battle", map_size=size).survivors().tolist() == [[each, each]]


@pytest.mark.parametrize("name", ["battle", "battlefield", "combined_arms"])
@pytest.mark.parametrize("sizes", [(8, 8), (20, 40), (1, 150)])
def test_team_sizes_are_exact(name, sizes):
    battle = make(name, team_sizes=sizes)
    assert tuple(battle.survivors()[0].tolist()) == sizes
    assert len(battle.state.cell.unique()) == sum(sizes)


@pytest.mark.parametrize("name", ["battle", "battlefield"])
def test_armies_that_do_not_fit_name_the_map_that_they_need(name):
    with pytest.raises(InputError, match="need map_size=") as error:
        make(name, map_size=46, team_sizes=(500, 3))
    needed = int(str(error.value).split("map_size=")[1].split()[0])
    assert make(name, map_size=needed, team_sizes=(500, 3)).alive.sum() == 503
    with pytest.raises(InputError):
        make(name, map_size=needed - 1, team_sizes=(500, 3))


@pytest.mark.parametrize(("name", "size"), [("battle", 12), ("battlefield", 50), ("combined_arms", 20)])
def test_varied_starts_are_legal_and_differ(name, size):
    battle = make(name, 200, map_size=size, jitter=4, scatter=0.5)
    assert (battle.survivors() > 0).all()
    assert (battle.board.terrain[battle.state.cell[battle.alive]] == -1).all()
    assert all(
        len(cell[alive].unique()) == alive.sum() for cell, alive in zip(battle.state.cell, battle.alive, strict=True)
    )
    assert len(battle.state.cell.unique(dim=0)) > 50


def test_a_scenario_needs_only_a_name_and_units():
    battle = make(Scenario("mine", (Unit(name="knight"), Unit(name="archer", reach=3))), 2, map_size=30)
    assert battle.group_sizes == [18] * 4
    assert battle.step(torch.zeros(2, 72, dtype=torch.int64))[0].unique().tolist() == pytest.approx([-0.005])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"map_size": 11}, "12 or more"),
        ({"map_size": 10_001}, "map_size=10001"),
        ({"map_size": 9000, "worlds": 10**5}, "GB of memory needed"),
        ({"worlds": 0}, "worlds=0"),
        ({"mapsize": 20}, "unknown key env.mapsize"),
        ({"reward_changes": {"kil": 1}}, "unknown key env.reward_changes.kil"),
        ({"device": "tpu"}, "device=tpu"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        make("battle", **options)
