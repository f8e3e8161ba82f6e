import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mfrl.core.errors import InputError
from mfrl.games import Grid, HorizonGame, SparseMoves, from_mfglib, make
from mfrl.solvers import solve

STAY = [[[1.0, 0.0]], [[0.0, 1.0]]]
EVEN = torch.full((2, 1), 0.5, dtype=torch.float64)


def timed(**changes):
    definition = {"states": 2, "actions": 1, "horizon": 3, "initial": [1, 0], "reward": [[0], [1]], "transitions": STAY}
    return HorizonGame(**definition | changes)


def like_mfglib(**changes):
    parts = {"T": 1, "S": (2,), "A": (1,), "mu0": torch.ones(2) / 2, "reward": lambda t, shares: shares}
    return from_mfglib(SimpleNamespace(**parts | {"prob": lambda t, shares: torch.eye(2)[..., None]} | changes))


def arrivals(game, state, action):
    occupancy = torch.zeros(game.states, game.actions, dtype=torch.float64)
    occupancy[state, action] = 1
    landed = game.moves(0, occupancy).push(occupancy)
    return {int(cell): float(landed[cell]) for cell in landed.nonzero()}


def test_ring_rules():
    game = make("ring")
    assert (game.states, game.horizon, game.gamma, game.lam) == (32, 15, 1, 0.05)
    assert arrivals(game, 31, 2) == pytest.approx({31: 0.1, 0: 0.8, 1: 0.1})
    staying = -2 * abs(4 / 32 - 0.5) - 8 / 32
    reward = game.rewards(torch.full((1, 32, 3), 1 / 96, dtype=torch.float64))
    assert reward[0, 4].tolist() == pytest.approx([staying - 0.05, staying, staying - 0.05])


def test_a_bell_curve_wraps_round_the_ring():
    bell = Grid((32,), periodic=True).bells(torch.tensor([0.0]), torch.tensor(0.1))
    assert (bell[[1, 31]] / bell[0]).tolist() == pytest.approx([math.exp(-((1 / 3.2) ** 2) / 2)] * 2)


def test_room_rules():
    game = make("room", n=10, walls=[{"at": 0.5, "doors": [0.25]}], door_width=0.1)
    assert game.grid.walls.nonzero().flatten().tolist() == [10 * row + 5 for row in range(10) if row != 2]
    assert arrivals(game, 24, 4) == pytest.approx({24: 0.1, 25: 0.9})  # through the door
    assert arrivals(game, 34, 4) == arrivals(game, 34, 2) == {34: 1}  # into the wall
    assert arrivals(game, 3, 0) == {3: 1}  # off the edge
    assert game.draw_starts(5)[:, game.grid.walls].max() == 0


@pytest.mark.parametrize("states", [5, 100])
@pytest.mark.parametrize("form", ["dense", "sparse tensor", "arrivals"])
def test_every_form_of_moves_is_the_same_table(form, states):
    torch.manual_seed(0)
    targets, chances = torch.randint(states, (states, 2, 3)), torch.randn(states, 2, 3).double().softmax(-1)
    table = (torch.eye(states).double()[targets] * chances[..., None]).sum(2)
    given = {"dense": table, "sparse tensor": table.to_sparse(), "arrivals": SparseMoves(targets, chances)}[form]
    game = timed(states=states, actions=2, initial=[1 / states] * states, reward=table[..., 0], transitions=given)
    occupancy, values = torch.rand(4, states, 2).double(), torch.rand(4, states).double()
    moves = game.moves(0, occupancy)
    torch.testing.assert_close(moves.push(occupancy), torch.einsum("bsa,san->bn", occupancy, table))
    torch.testing.assert_close(moves.expect(values), torch.einsum("bn,san->bsa", values, table))
    assert isinstance(moves, SparseMoves) == (states == 100)


@pytest.mark.parametrize("kind", ["tensor", "array", "tensor over an array"])
def test_functions_may_refill_one_buffer_and_spoil_their_argument(kind):
    array, pay = np.zeros((2, 1, 2)), torch.zeros(2, 1)
    buffer = {"tensor": torch.zeros(2, 1, 2), "array": array, "tensor over an array": torch.from_numpy(array)}[kind]

    def to_the_times_parity(t, occupancy):
        written = buffer if kind == "tensor" else array
        written[..., t % 2], written[..., 1 - t % 2] = 1, 0
        occupancy.zero_()
        return buffer

    game = timed(transitions=to_the_times_parity, reward=lambda t, occupancy: pay.fill_(t))
    assert solve(game).population[:, 1].tolist() == [0, 0, 1, 0]
    assert game.rewards([EVEN] * 3)[:, 0, 0].tolist() == [0, 1, 2]


def test_a_grid_of_ten_thousand_cells_holds_no_dense_table():
    game = make("room", n=100, horizon=1)
    assert game.moves(0, None).chances.shape == (10_000, 5, 2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: timed(horizon=-1), "horizon=-1"),
        (lambda: timed(gamma=1.1), "gamma=1.1"),
        (lambda: timed(lam=-1), "lam=-1"),
        (lambda: timed(initial=[0.5, 0.4]), "initial population sums to 0.9"),
        (lambda: timed(initial=[1.5, -0.5]), "initial population is negative"),
        (lambda: timed(initial=[1]), r"initial population should have shape \(2,\)"),
        (lambda: timed(grid=Grid((3, 3))), "does not have 2 states"),
        (lambda: timed(grid=(2,)), "grid should be a Grid"),
        (lambda: timed(grid=Grid((2,), walls=[True])), r"walls should have shape \(2,\)"),
        (lambda: timed(reward=lambda t, _: [0, 1]), r"at time 0, the reward should have shape \(2, 1\), not \(2,\)"),
        (lambda: timed(reward=lambda t, shares: shares.log()), "at time 0, the reward is not finite in state 1"),
        (lambda: timed(transitions=lambda t, _: np.array(STAY) / (1 + (t == 2))), "at time 2, .* sum to 0.5"),
        (lambda: timed(transitions=torch.eye(2)), r"should have shape \(2, 1, 2\), not \(2, 2\)"),
        (lambda: timed(transitions=torch.zeros(2, 1, 2).to_sparse()), "sum to 0"),
        (lambda: timed(transitions=SparseMoves([[[0]], [[2]]], 1)), "from 0 to 1"),
        (lambda: timed(transitions=SparseMoves([[0], [1]], 1)), r"arrivals should have shape \(2, 1, outcomes\)"),
        (lambda: timed(transitions=SparseMoves([[[0]], [[1]]], [0.5, 0.5])), "chances should have shape"),
        (lambda: timed(transitions=SparseMoves([[[1, 0]]] * 2, [-1, 2])), "to state 1 is negative"),
        (lambda: timed(horizon=10**12), "horizon 1,000,000,000,000: .* memory"),
        (lambda: timed(starts=lambda count: torch.ones(count, 2)).draw_starts(1), "a start sums to 2"),
        (lambda: like_mfglib(prob=lambda t, _: torch.eye(2)), r"at time 0, .* shape \(2, 2, 1\), not \(2, 2\)"),
        (lambda: like_mfglib(reward=lambda t, _: torch.ones(3)), r"at time 0, the reward should have shape \(2, 1\)"),
        (lambda: make("ring", slip=0.6), "game.slip=0.6"),
        (lambda: make("room", walls=[{"at": 0.5, "doors": []}]), "game.walls"),
        (lambda: make("custom"), "game.source needs a value"),
    ],
)
def test_an_invalid_game_is_refused_with_its_cause(build, message):
    with pytest.raises(InputError, match=message):
        solve(build())
