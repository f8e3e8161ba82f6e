import itertools
import math

import numpy as np
import pytest
import torch

from mfrl.core.errors import InputError
from mfrl.games import HorizonGame, make
from mfrl.games.catalogue import defaults
from mfrl.solvers import exploitability, solve

pytestmark = pytest.mark.filterwarnings("ignore:The solver has not converged")

CHOOSE = torch.eye(2).expand(2, 2, 2)


def queues(**changes):
    """The action picks a queue, and the second is twice as slow."""
    slowness = torch.tensor([[1.0], [2.0]], dtype=torch.float64)
    rules = {"states": 2, "actions": 2, "horizon": 1, "initial": [1, 0], "transitions": CHOOSE}
    return HorizonGame(reward=lambda t, shares: (-slowness * shares.sum(-1, True)).expand(2, 2), **rules | changes)


@pytest.mark.parametrize("gamma", [1.0, 0.7])
def test_exploitability_is_the_gain_of_the_best_of_all_pure_policies(gamma):
    random = np.random.default_rng(0)
    pay, bias, policy = (
        random.normal(size=(3, 2, 2)),
        random.normal(size=(3, 2, 2, 2)),
        random.dirichlet([1, 1], (3, 2)),
    )

    def reward(t, occupancy):
        return pay[t] - 3 * np.asarray(occupancy) ** 2

    def moves(t, occupancy):
        weights = np.exp(bias[t] * (1 + 4 * np.asarray(occupancy))[..., None])
        return weights / weights.sum(-1, keepdims=True)

    def value(own):
        others = mine = np.array([0.3, 0.7])
        total = 0
        for t in range(3):
            crowd, me = others[:, None] * policy[t], mine[:, None] * own[t]
            total += gamma**t * (me * reward(t, crowd)).sum()
            others, mine = (np.einsum("sa,san->n", shares, moves(t, crowd)) for shares in (crowd, me))
        return total

    best = max(value(np.eye(2)[list(picks)].reshape(3, 2, 2)) for picks in itertools.product((0, 1), repeat=6))
    game = HorizonGame(
        states=2, actions=2, horizon=2, initial=[0.3, 0.7], reward=reward, transitions=moves, gamma=gamma
    )
    assert exploitability(game, policy) == pytest.approx(best - value(policy), abs=1e-12)


def test_the_linear_quadratic_game_has_its_closed_form():
    rules = defaults("linear_quadratic")
    effort, flocking, pull, target, steps = (rules[key] for key in ("effort", "flocking", "pull", "target", "horizon"))
    solution = solve(make("linear_quadratic"), tolerance=1e-10)
    cells, pushes = torch.arange(rules["n"]).double(), torch.arange(-rules["reach"], rules["reach"] + 1).double()
    # Flocking cancels in the mean, which so moves at the one speed that balances effort against the last pull.
    speed = pull * (target - rules["start"]) / (effort + steps * pull)
    curvature = {steps: flocking + pull}  # of the value in the state, by Riccati's recursion
    for t in reversed(range(steps)):
        curvature[t] = flocking + effort * curvature[t + 1] / (effort + curvature[t + 1])
    variance = rules["spread"] ** 2
    for t in range(steps):
        mean, gain = rules["start"] + speed * t, curvature[t + 1] / (effort + curvature[t + 1])
        assert (solution.population[t] @ cells).item() == pytest.approx(mean, abs=1e-4)
        assert (solution.population[t] @ (cells - mean) ** 2).item() == pytest.approx(variance, rel=1e-4)
        near = (cells - mean).abs() < 4
        torch.testing.assert_close(
            solution.policy[t, near] @ pushes, speed - gain * (cells[near] - mean), atol=1e-4, rtol=0
        )
        variance = (1 - gain) ** 2 * variance + rules["lam"] / (effort + curvature[t + 1]) + rules["noise"] ** 2


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"solver": "single_loop", "alpha": 1, "beta": 0.5},
        {"solver": "mirror_descent", "alpha": 1},
        {"solver": "fictitious_play"},
    ],
    ids=str,
)
def test_every_solver_sends_two_thirds_to_the_quick_queue(keys):
    solution = solve(queues(horizon=3), **keys)
    assert solution.converged
    assert solution.population[1:, 0].tolist() == pytest.approx([2 / 3] * 3, abs=1e-3)


def test_the_single_loop_evaluates_against_a_population_that_lags():
    first = 1 / (1 + math.exp(-0.5))  # among even queues, the quick one is better by 0.5
    lagging = 0.5 + 0.2 * (first - 0.5)  # the population follows that policy in iteration 2, and Q sees it in 3
    solution = solve(queues(), alpha=1, beta=0.2, iterations=3, average=0.1)
    assert solution.policy[0, 0, 0].logit().item() == pytest.approx(0.5 + 0.5 + 2 - 3 * lagging)


def test_fictitious_play_averages_the_responses():
    # The start is even; the responses are the quick queue, the slow one, and the quick one twice.
    solution = solve(queues(), solver="fictitious_play", iterations=4, average=0.1)
    assert solution.population[1, 0].item() == pytest.approx((0.5 + 1 + 0 + 1 + 1) / 5)


def test_a_run_that_swings_returns_its_best_policy_and_says_that_it_has_not_converged():
    with pytest.warns(RuntimeWarning, match="has not converged after 2 iterations: exploitability 1 is above"):
        solution = solve(queues(), solver="fixed_point", iterations=2)
    assert solution.population[1].tolist() == [1, 0]  # the second iterate, all in the slow queue, loses 2


def test_one_decision_with_no_move_is_a_game():
    cost = torch.tensor([1.0, 3.0])
    game = HorizonGame(
        states=1, actions=2, horizon=0, initial=[1], transitions=[[[1], [1]]], reward=lambda t, shares: -cost * shares
    )
    assert solve(game).policy.flatten().tolist() == pytest.approx([0.75, 0.25], abs=1e-3)


def test_the_crowd_crosses_the_room_through_the_doors():
    game = make("room", n=10)
    population = solve(game).population
    assert population[:, game.grid.walls].max() == 0
    assert population[0].view(10, 10)[:, :2].sum() == pytest.approx(1)
    assert population[-1].view(10, 10)[:, -2:].sum() > 0.9


def test_scoring_refuses_what_is_not_a_policy():
    with pytest.raises(InputError, match=r"the policy should have shape \(2, 2, 2\)"):
        exploitability(queues(), torch.ones(2, 2) / 2)
    with pytest.raises(InputError, match="the policy sums to 2"):
        exploitability(queues(), torch.ones(2, 2, 2))


@pytest.mark.cuda
@pytest.mark.parametrize("keys", [{}, {"alpha": 1}, {"solver": "fictitious_play"}], ids=str)
@pytest.mark.parametrize("game", [lambda: make("room", n=10), queues], ids=["sparse", "with constants on the CPU"])
def test_the_gpu_gives_the_cpus_answer(game, keys):
    on_cpu, on_gpu = (solve(game(), device=device, iterations=5, **keys) for device in ("cpu", "cuda"))
    torch.testing.assert_close(on_gpu.population, on_cpu.population, atol=1e-4, rtol=0)
