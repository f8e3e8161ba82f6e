"""Training and play on a pretend GPU: the graphs, the waits, the sizes and the checkpoints."""

import gc
import json
import shutil
import sys
import time
import weakref
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml

import mfrl
from mfrl.core import machine
from mfrl.envs import Battle
from mfrl.envs.battle.kernels import tensor_kernels
from mfrl.evaluation.calls import request_for
from mfrl.fast.affine import Affine
from mfrl.models.distributions import sample
from mfrl.models.noise import Predrawn, uniform
from mfrl.runs.files import load_tensors
from mfrl.training import session
from mfrl.training.api import plan_call
from mfrl.training.communicator import Communicator
from mfrl.training.defaults import agreed

SMALL = ["env.map_size=16", "env.max_cycles=5", "worlds=2", "batch_size=32", "network.hidden=[8]", "final_cycles=1"]
FEW_WAVES = "algo.mean_field.waves=2"
FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1" / "mffp"


def never(*_):
    return False


def saved(name):
    return yaml.safe_load(Path("run", name).read_text())


def planned(*overrides):
    return plan_call(request_for("train", None, overrides, {})).config


@pytest.mark.parametrize(
    "keys",
    [
        f"algo=mfq {FEW_WAVES} precision=bfloat16",
        f"algo=mffp {FEW_WAVES} self_play.shared=false algo.sharing.after=0",
        "algo=ac opponents=[rush] algo.normalise=true",
        "algo.mean_field.kind=learned env=combined_arms env.map_size=16 env.view=magent2 env.rules=magent2",
    ],
)
def test_train_resume_evaluate_and_render(card, cli, keys):
    cli("train", *SMALL, *keys.split(), "cycles=4", "run_dir=run")
    cli("train", "resume=run", "cycles=8")
    assert saved("config.yaml")["device"] == "cuda" and saved("summary.json")["cycles"] == 8
    match = ["players=[run,rush]", "env.map_size=16", "env.max_cycles=2", *(k for k in keys.split() if "env=" in k)]
    launches = card.launches
    cli("evaluate", *match, "games=2", "out=out")
    cli("render", *match, "pixels=200")
    assert card.launches > launches and Path("battle.gif").exists()
    assert json.loads(Path("out/results.json").read_text())["matches"][0]["draws"] == 2


@pytest.mark.parametrize("keys", ["env=ising env.size=4 algo=mfq", "env=squeeze env.agents=6 env.max_cycles=3"])
def test_the_other_worlds_fit_a_graph_too(card, trainer, keys):
    built = trainer(*keys.split(), base=["worlds=2", "batch_size=8"])
    waits = card.waits
    assert built.actor.roll_out(1, never)[0] > 0 and card.waits == waits + 1


@pytest.mark.parametrize(
    "keys", ["algo=mffp env.game=predator_prey", pytest.param("algo=mfq env.game=closing_bar", marks=pytest.mark.slow)]
)
def test_a_mean_field_game_trains_and_resumes(card, cli, keys):
    cli("train", "env=game", *keys.split(), "env.options={n:3,horizon:1}", *SMALL[2:], "cycles=3", "run_dir=run")
    cli("train", "resume=run", "cycles=6")
    assert saved("config.yaml")["device"] == "cuda" and saved("summary.json")["exploitability"] > 0


@pytest.mark.parametrize(("algo", "most"), [("mfac", 1020), ("mfq", 1380), ("ac", 680)])
def test_a_rollout_waits_once_and_a_step_is_three_launches(card, trainer, algo, most):
    built = trainer(f"algo={algo}", "env.team_sizes=[8,8]", base=SMALL)
    counted = []
    for steps in (1, 3):
        card.launches = card.waits = 0
        built.actor.roll_out(steps, never)
        counted.append((card.launches, card.waits))
        built.actor.end_rollout()
    (launches, waits), (more_launches, more_waits) = counted
    assert waits == more_waits == 1
    assert more_launches - launches == 2 * 3  # the random numbers, the buffer's place, and the graph
    assert most / 2 < len(card.graphs[0].operations) < most


def test_numbers_that_are_drawn_ahead_follow_the_policy(card):
    device = torch.device("cuda")
    noise = Predrawn(torch.Generator(device).manual_seed(0), device)
    policy = torch.tensor([0.1, 0, 0.6, 0.3], device=device)
    for _ in range(2):  # the first step draws as it goes
        noise.draw()
        noise.rewind()
        chosen, even = sample(policy.expand(20_000, -1), noise).cpu(), uniform(noise, device, 20_000).cpu()
        assert (chosen.bincount() / 20_000).tolist() == pytest.approx(policy.tolist(), abs=0.01) and 1 not in chosen
        assert (even.histc(4, 0, 1) / 20_000).tolist() == pytest.approx([0.25] * 4, abs=0.01)


def test_a_layer_gives_the_same_in_one_kernel(card):
    weight, bias, rows = (torch.randn(*shape, device="cuda") for shape in ((5, 3), (5,), (7, 3)))
    with torch.no_grad():
        fused = Affine(weight, bias, rectify=True)(rows[:, :1], rows[:, 1:])
    torch.testing.assert_close(fused.cpu(), (rows @ weight.T + bias).clamp(min=0).cpu())


def test_an_update_waits_for_nothing_and_is_a_few_launches(card, trainer):
    built = trainer("algo=mfq", FEW_WAVES, base=SMALL)
    for _ in range(2):
        built.iterate(time.perf_counter())
    counted = []
    for updates in (2, 4):
        card.launches = card.waits = 0
        built.learners[0].learn(32 * updates, built.random, never, never)
        counted.append((card.launches, card.waits))
    assert counted[0][1] == counted[1][1] <= 2 and counted[1][0] - counted[0][0] <= 2 * 6


def played(built, iterations=3):
    for _ in range(iterations):
        built.iterate(time.perf_counter())
    return {name: tensor.cpu() for name, tensor in built.state().items()}, built.means.read()


@pytest.mark.parametrize("algo", ["mfq", "mffp"])
def test_graphs_change_no_result(card, trainer, monkeypatch, algo):
    keys = f"algo={algo}", FEW_WAVES, "steps=900", "self_play.past_share=0.5", "env.scatter=0"
    keys += ("env.message_loss=0.5",) * (algo == "mfq")
    graphed = played(trainer(*keys, base=SMALL))
    assert len(card.graphs) == 3
    monkeypatch.setattr("mfrl.core.graphs.Graph.run", lambda _, work: work())
    torch.testing.assert_close(played(trainer(*keys, base=SMALL)), graphed, atol=0, rtol=0)


@pytest.mark.parametrize("keys", ["algo=mfac", pytest.param("algo=qmix network.memory=4", marks=pytest.mark.slow)])
def test_compiling_changes_no_result(card, trainer, keys):
    keys = *keys.split(), "algo.mean_field.kind=intention", FEW_WAVES, "steps=900"
    compiled = played(trainer(*keys, "compile=true", base=SMALL))
    assert [len(graph.operations) == 1 for graph in card.graphs] == [False, True, True]  # the optimiser's is plain
    torch.testing.assert_close(played(trainer(*keys, "compile=false", base=SMALL)), compiled)


def test_a_rollout_whose_attacks_may_not_have_settled_is_played_again(card, trainer, monkeypatch):
    def fighting():
        built = trainer("algo=ac", "env.team_sizes=[8,8]", "env.jitter=0", "env.scatter=0", base=SMALL)
        state, place = built.worlds.state, torch.arange(16, device="cuda")
        state.cell.copy_(built.worlds.board.cell(2 + place % 8, 5 + place // 8))
        state.health.fill_(1)
        card.waits = 0
        built.actor.roll_out(3, never)
        return card.waits, played(built, 0)

    waits, settled = fighting()
    monkeypatch.setattr(tensor_kernels, "ROUNDS", 1)
    more_waits, again = fighting()
    assert waits == 1 < more_waits and not settled[0]["worlds.alive"].all()
    torch.testing.assert_close(again, settled, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda battle: battle.state.health + torch.ones(battle.alive.shape), "same device"),
        (lambda battle: bool(battle.finished.any()), "waits for the GPU"),
        (lambda battle: battle.state.health[battle.alive], "waits for the GPU"),
    ],
)
def test_a_planted_fault_is_caught(card, trainer, monkeypatch, fault, message):
    monkeypatch.setattr(Battle, "metrics", lambda battle: (fault(battle), {})[1])
    with pytest.raises((RuntimeError, pytest.fail.Exception), match=message):
        trainer("algo=ac", base=SMALL)


def test_sizes_follow_the_budget_and_the_card(card):
    card.processors, card.memory = 132, 80e9
    on_cpu, short, longer, default = map(planned, ("device=cpu", "steps=5000000", "steps=40000000", "seed=0"))
    assert (short.worlds, short.batch_size) == (on_cpu.worlds, on_cpu.batch_size)
    assert all(each.budget.steps / each.batch_size > 10_000 for each in (longer, planned("experiment=champion")))
    assert default.worlds > 30 * on_cpu.worlds and default.batch_size > 10 * on_cpu.batch_size
    card.memory = 8e9
    for view in ("compact", "magent2"):  # with no Triton. Neither is refused
        assert on_cpu.worlds <= planned(f"env.view={view}", "minutes=600").worlds < default.worlds


def test_a_pettingzoo_environment_stays_on_the_cpu(card):
    assert planned("env.id=mfrl.envs.squeeze_v0", "env.options={agents:3}").device == "cpu"


def test_ranks_on_unlike_cards_agree():
    ours, other = planned("device=cpu", "worlds=9", "batch_size=64", "precision=bfloat16"), [4, 512, 2000, 0]
    communicator = Communicator(0, 2)
    communicator._sum = lambda table: table[4:].copy_(torch.tensor(other))
    both = agreed(ours, communicator)
    assert (both.worlds, both.batch_size, both.memory_mb, both.precision) == (4, 64, 1000, "float32")


def test_a_gpus_checkpoint_is_small_and_goes_on_on_the_cpu_and_back(plug_in, cli):
    with plug_in():
        cli("train", *SMALL, "algo=mffp", FEW_WAVES, "cycles=4", "run_dir=run")
    before, _ = load_tensors(Path("run/checkpoint.safetensors"))
    assert not [name for name in before if "buffer" in name or "worlds" in name]
    cli("train", "resume=run", "cycles=5", "workers=1", "worlds=3", "batch_size=9999")
    after, progress = load_tensors(Path("run/checkpoint.safetensors"))
    assert saved("config.yaml")["device"] == "cpu" and progress["cycles"] == 5
    assert all(torch.equal(before[f"0/learner0.{name}"], after[f"0/learner0.{name}"]) for name in ("weights", "mean"))
    with plug_in():
        cli("train", "resume=run", "cycles=6", "device=cuda", "worlds=2")
    assert saved("config.yaml")["device"] == "cuda" and saved("summary.json")["finished"]


def test_a_run_of_version_0_1_moves_to_a_gpu(card, cli, no_final_games):
    shutil.copytree(FIXTURE, "run")
    steps = saved("summary.json")["agent_steps"] + 1
    cli("train", "resume=run", f"steps={steps}", "device=cuda", "worlds=2", "batch_size=9999")
    torch.testing.assert_close(mfrl.load_policy("run").weights, mfrl.load_policy(FIXTURE).weights)


def test_a_card_that_this_torch_cannot_use(card, monkeypatch, capsys):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging ...")

    monkeypatch.setattr(torch, "ones", no_kernel)
    assert [machine.choose_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
    assert capsys.readouterr().err.count("\n") == 1
    with pytest.raises(mfrl.InputError, match=r"no kernel image.*device=cpu"):
        machine.choose_device("cuda")


def test_triton_that_cannot_compile_gives_way_with_one_line(monkeypatch, capsys):
    def no_compiler(_):
        raise RuntimeError("Failed to find C compiler.\nPlease specify")

    monkeypatch.setitem(sys.modules, "mfrl.envs.battle.kernels.triton_kernels", SimpleNamespace(dry_run=no_compiler))
    monkeypatch.setattr(tensor_kernels, "NO_TRITON", set())
    monkeypatch.setattr(tensor_kernels, "find_spec", lambda _: True)
    assert not tensor_kernels.triton_works.__wrapped__(torch.device("cuda"))
    assert (said := capsys.readouterr().err).count("\n") == 1 and "C compiler" in said


@pytest.mark.parametrize("algo", ["mfq", "mffp"])
def test_a_finished_run_is_freed_without_the_collector(cli, monkeypatch, algo):
    alive, assemble = [], session.assemble

    def watched(*arguments):
        built = assemble(*arguments)
        alive.extend(map(weakref.ref, (built.learners[0].buffer, built.learners[0].model, built.worlds.state.cell)))
        return built

    monkeypatch.setattr(session, "assemble", watched)
    gc.disable()
    try:
        cli("train", *SMALL, f"algo={algo}", "cycles=4", "workers=1", "device=cpu")
        assert [each() for each in alive] == [None] * 3
    finally:
        gc.enable()


def test_the_gpu_benchmark_runs(card, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    benchmark = __import__("gpu")
    small = {"algo": "ac", "env.map_size": 16, "worlds": 2, "batch_size": 32, "final_cycles": 0}
    vars(benchmark).update(WORLDS=1, STEPS=2, SECONDS=0.1)
    monkeypatch.setattr(mfrl, "evaluate", partial(mfrl.evaluate, env={"max_cycles": 1}), raising=False)
    assert benchmark.engine_rate() > 0 and benchmark.training(yardstick="hold", **small)[1] == 0.5
    assert "aten::" in benchmark.profile(**small)


@pytest.mark.parametrize(
    "chosen",
    [
        "algo=il algo.learner=of_sequences network.kind=gru",
        "algo=il algo.learner=of_teams network.kind=gru",
        f"algo=mfac network.memory=4 {FEW_WAVES} self_play.past_share=0.5",
        "algo=mappo network.memory=4 algo.normalise=true",
        "algo=qmix network.memory=4 precision=bfloat16",
    ],
)
def test_memory_sequences_and_teams_fit_the_graphs(card, trainer, monkeypatch, chosen):
    keys = *chosen.split(), "steps=900", "env.scatter=0"
    base = [*(key for key in SMALL if "hidden" not in key), f"plugins=[{FIXTURE.parents[1] / 'remembering.py'}]"]
    graphed = played(trainer(*keys, base=base), 2)
    assert len(card.graphs) == 3 and graphed[0]["rollout.memory"].any()
    monkeypatch.setattr("mfrl.core.graphs.Graph.run", lambda _, work: work())
    torch.testing.assert_close(played(trainer(*keys, base=base), 2), graphed, atol=0, rtol=0)
