import json
import sys

import pytest
import torch
import yaml

import mfrl
from mfrl.cli.main import main
from mfrl.envs import InputError, Scenario, Unit, ising_v0

RING = """
from mfrl.envs.squeeze_v0 import parallel_env

def neighbours(env, agent):
    return [env.possible_agents[env.possible_agents.index(agent) - 1]]
"""


@pytest.fixture(autouse=True)
def short_final_reports(monkeypatch):
    for name, value in {"FINAL_SECONDS": 0.1, "FILM_CYCLES": 2}.items():
        monkeypatch.setattr(f"mfrl.training.reports.{name}", value)


def command(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["mfrl", *arguments])
    main()


def config_of(run):
    return yaml.safe_load((run / "config.yaml").read_text())


def test_python_and_the_command_train_the_same_policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    policy = mfrl.train("ising", "env.size=6", algo="mfq", seed=3, cycles=40, network={"hidden": [8]})
    (run,) = (tmp_path / "runs").iterdir()
    keys = "env=ising env.size=6 algo=mfq seed=3 cycles=40 network.hidden=[8] workers=1 run_dir=typed"
    command(monkeypatch, "train", *keys.split())
    assert config_of(run) | {"run_dir": "typed"} == config_of(tmp_path / "typed")
    torch.testing.assert_close(policy.weights, mfrl.load_policy("typed").weights, rtol=0, atol=0)


def test_a_scenario_of_ones_own_resumes_only_from_python(tmp_path, monkeypatch):
    scenario, run = Scenario("duel", units=(Unit(health=3),), map_size=14), tmp_path / "a run, [é]"
    policy = mfrl.train(scenario, cycles=2, worlds=1, final_cycles=1, run_dir=run)
    assert policy.description.trained_in["units"][0]["health"] == 3 and config_of(run)["env"]["name"] == "duel"
    with pytest.raises(SystemExit, match="scenario came from Python"):
        command(monkeypatch, "train", f"resume={run}", "cycles=4")
    mfrl.train(scenario, resume=run, cycles=4)
    assert json.loads((run / "summary.json").read_text())["cycles"] == 4


def test_a_policy_needs_the_neighbours_that_it_was_trained_with(tmp_path):
    env, keys = ising_v0.parallel_env(size=2), {"cycles": 2, "final_cycles": 1, "run_dir": tmp_path}
    policy = mfrl.train(lambda: ising_v0.parallel_env(size=2), neighbours=lambda env, agent: ["spin_0"], **keys)
    observations, _ = env.reset()
    policy.reset(env=env)
    assert policy({"spin_1": observations["spin_1"]}).keys() == {"spin_1"}
    with pytest.raises(InputError, match=r"policy\.neighbours"):
        mfrl.load_policy(tmp_path).reset(env=env)
    with pytest.raises(InputError, match="env=env"):
        policy.reset(map_size=45)


def test_a_module_beside_the_user_is_imported_only_when_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "ring_of_five.py").write_text(RING)
    keys = "env.id=ring_of_five env.options={agents:5} cycles=2 final_cycles=1 workers=1 run_dir=a"
    command(monkeypatch, "train", *keys.split())
    assert json.loads((tmp_path / "a/summary.json").read_text())["agent_steps"] == 2 * 13 * 5
    with pytest.raises(InputError, match="if you trust that"):
        mfrl.train(resume="a", cycles=3)
    assert mfrl.train("ring_of_five", resume="a", cycles=3).neighbours is sys.modules["ring_of_five"].neighbours


@pytest.mark.parametrize(
    ("arguments", "keys", "cause"),
    [
        (["ising", "env.sise=3"], {}, "unknown key env.sise"),
        (["ising"], {"algo": "dqn"}, "algo=dqn"),
        (["ising"], {"minutes": -1}, "minutes"),
        (["ising"], {"neighbours": print}, "env.neighbours"),
        (["batle"], {}, "batle.*battle"),
        ([3], {}, "not int"),
    ],
)
def test_bad_input_is_named(arguments, keys, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        mfrl.train(*arguments, run_dir=tmp_path / "run", **keys)
    assert not (tmp_path / "run").exists()
