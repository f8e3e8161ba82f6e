import time

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from mfrl.envs.battle.engine import winner
from mfrl.evaluation.arena import Arena

ALGOS = ["mfq", "mfac", "mffp"]


def run(built, iterations):
    for _ in range(iterations):
        built.iterate(time.perf_counter(), [])
    return built


@pytest.mark.parametrize("algo", ["mfq", "mfac"])
def test_self_play_learns_to_beat_hold(trainer, algo):
    built = trainer(
        f"algo={algo}",
        "env.map_size=24",
        "env.max_cycles=60",
        "worlds=32",
        "batch_size=512",
        "network.hidden=[64]",
        "steps=500000",
    )
    while built.spent < 1:
        run(built, 1)
    survivors = Arena({"name": "battle", "map_size": 24, "max_cycles": 150}).match(built.policy(), "hold", 10)
    assert (winner(survivors) == 1).sum() >= 9


def test_only_living_agents_in_running_games_count(trainer):
    built = run(trainer("algo=mfq", "env.max_cycles=3", "env.scatter=0", "env.jitter=0"), 2)
    assert (
        built.progress.agent_steps == 6 * built.worlds.alive.numel()
    )  # two games of 3 steps, each with a step of rest
    assert built.progress.games == 8
    assert not built.experience.flat["terminated"].any()


def test_past_selves_take_both_sides_and_teach_nothing(trainer):
    built = trainer("self_play.past_share=0.5", "self_play.renewal=0")
    first = built.learners[0].optimiser.weights.clone()
    owned = built.learners[0].owned.view(4, 2, -1).all(2)
    assert owned.tolist() == [[True, False], [False, True], [True, True], [True, True]]
    assert (run(built, 9).past_selves.seated[0] == first).all()
    built.past_selves.renewal = 1
    built.past_selves.renew(0, 1000, built.random)
    assert torch.equal(built.past_selves.seats[0].network.duel.weight, built.learners[0].network.duel.weight)
    assert not torch.equal(built.past_selves.seated[0], first)


def test_a_rival_stays_in_the_pool(trainer):
    rival = trainer("seed=9")
    built = trainer("self_play.rivals=[other]", "self_play.pool=1", "self_play.renewal=1")
    built.past_selves.admit([rival.policy()])
    kept, renewed = run(built, 2).past_selves.pool
    assert torch.equal(kept, rival.learners[0].optimiser.weights)
    assert torch.equal(renewed, built.learners[0].optimiser.weights)


def test_each_army_can_have_its_own_network(trainer):
    red, blue = run(trainer("self_play.shared=false"), 3).learners
    assert (red.owned ^ blue.owned).all()
    assert min(red.optimiser.steps, blue.optimiser.steps) > 0
    assert not torch.equal(red.optimiser.weights, blue.optimiser.weights)


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_restored_trainer_goes_on_bit_for_bit(trainer, algo, precision):
    overrides = f"algo={algo}", "steps=100000", "self_play.renewal=0.5", f"precision={precision}", "memory_mb=0.1"
    one, other = run(trainer(*overrides), 7), trainer(*overrides, "seed=5")
    other.restore({name: tensor.clone() for name, tensor in one.state().items()}, vars(one.progress))
    for ours, theirs in zip(run(one, 12).state().values(), run(other, 12).state().values(), strict=True):
        assert torch.equal(ours, theirs)


@pytest.mark.parametrize("algo", ALGOS)
def test_the_tensor_path_names_its_device_everywhere(trainer, algo):
    """With `meta` as the default device, a tensor made without one cannot mix with the run's."""
    built = trainer(f"algo={algo}", "+env.kernels=tensor")
    with torch.device("meta"):
        assert run(built, 3).progress.updates > 0


@pytest.mark.parametrize("algo", ALGOS)
def test_a_loss_is_one_graph_and_asks_the_host_nothing(trainer, algo):
    class NoQuestions(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags), (
                operation
            )
            return operation(*arguments, **(options or {}))

    learner = run(trainer(f"algo={algo}"), 3).learners[0]
    with NoQuestions():
        learner._gradient()
    traced = torch.compile(learner.loss, fullgraph=True, backend="eager")
    torch.testing.assert_close(traced(learner.batch), learner.loss(learner.batch))


@pytest.mark.cuda
@pytest.mark.parametrize("algo", ALGOS)
def test_the_cuda_graph_gives_the_cpus_gradient(trainer, algo):
    host = run(trainer(f"algo={algo}", "precision=float32"), 3)
    card = run(trainer(f"algo={algo}", "precision=float32", "device=cuda", "compile=false"), 3)
    card.restore(host.state() | {"random": card.random.get_state()}, vars(host.progress))
    ours, theirs = host.learners[0], card.learners[0]
    ours.batch.copy_(ours.batch % host.experience.slots if host.experience.on_policy else ours.batch)
    theirs.batch.copy_(ours.batch)
    ours._gradient()
    theirs.find_gradient()
    torch.testing.assert_close(theirs.optimiser.gradient.cpu(), ours.optimiser.gradient, atol=1e-3, rtol=1e-2)
