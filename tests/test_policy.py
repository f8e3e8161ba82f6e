from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import mfrl
from mfrl.envs import InputError, battle_v4, battlefield_v5, combined_arms_v6
from mfrl.envs.battle.bots import Bot
from mfrl.envs.battle.engine import winner
from mfrl.evaluation.arena import Arena
from mfrl.runs.files import load_tensors

FIXTURE = Path(__file__).with_name("fixtures") / "format-1" / "mfq"


@pytest.mark.parametrize(
    ("module", "size", "overrides"),
    [
        (battle_v4, 30, ["algo=mfq"]),
        (battle_v4, 20, ["algo=mffp"]),
        (battle_v4, 20, ["algo=mfq", "env.view=magent2", "algo.mean_field.over=army"]),
        (battlefield_v5, 50, ["algo=mfq", "env=battlefield", "env.map_size=46"]),
        (combined_arms_v6, 20, ["algo=mffp", "env=combined_arms", "env.map_size=16"]),
    ],
)
def test_a_policy_infers_from_its_armys_observations_all_that_it_saw_in_training(trainer, module, size, overrides):
    policy = trainer(*overrides).policy()
    env = module.parallel_env(size, max_cycles=20, seed=0, **policy.env_options)
    sensor = env.battle.sensor(policy.description.algo.mean_field.neighbourhood, policy.description.senses)
    rush = Bot("rush", env.battle)
    observations, _ = env.reset()
    policy.reset(map_size=size)
    while env.agents:
        blue = {agent: observations[agent] for agent in env.agents if agent.startswith("blue")}
        slots = [env.possible_agents.index(agent) for agent in blue]
        chosen = policy(blue)
        assert all(env.action_space(agent).contains(action) for agent, action in chosen.items())
        rebuilt = policy._game.sensor
        for ours, theirs in zip((*sensor.read(), sensor.census()), (*rebuilt.read(), rebuilt.census()), strict=True):
            difference = (ours[0, slots].float() - theirs[0, : len(slots)].float()).abs()
            assert difference.max() <= (1 if ours.dtype == torch.int8 else 1e-6)  # bearings are rounded
            assert difference.mean() < 0.01
        observations, *_ = env.step(
            dict(zip(env.possible_agents, rush(env.battle.alive)[0].tolist(), strict=True)) | chosen
        )


def test_misuse_is_named():
    policy = mfrl.load_policy(FIXTURE)
    observations, _ = battle_v4.parallel_env(**policy.env_options).reset()
    with pytest.raises(InputError, match="reset"):
        policy(observations)
    policy.reset(map_size=40)
    with pytest.raises(InputError, match="not of a map of 40"):
        policy(observations)
    policy.reset(map_size=45)
    assert policy({}) == {}
    assert policy(observations).keys() == observations.keys()
    with pytest.raises(InputError, match="env_options"):
        policy(battle_v4.parallel_env().reset()[0])
    with pytest.raises(InputError, match="redmelee_0"):
        policy(combined_arms_v6.parallel_env(**policy.env_options).reset()[0])
    with pytest.raises(InputError, match="holds no policy"):
        mfrl.load_policy("nowhere")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) // 2], "is damaged"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: b"", "is damaged"),
        (lambda data: data.replace(b'"format":"1"', b'"format":"9"'), "format 9.*upgrade"),
    ],
)
def test_damaged_and_newer_files_are_refused_by_name(tmp_path, damage, message):
    (tmp_path / "policy.safetensors").write_bytes(damage((FIXTURE / "policy.safetensors").read_bytes()))
    with pytest.raises(InputError, match=f"policy.safetensors.*{message}"):
        mfrl.load_policy(tmp_path)


def test_pickles_and_strangers_files_are_refused(tmp_path):
    path = tmp_path / "policy.safetensors"
    for write in (torch.save, save_file):
        write(load_file(FIXTURE / "policy.safetensors"), path)
        with pytest.raises(InputError, match="is damaged"):
            load_tensors(path)


@pytest.mark.parametrize("bot", ["random", "hold", "rush"])
@pytest.mark.parametrize("size", [20, 60])
def test_the_champion_beats_the_bots(bot, size):
    survivors = Arena({"name": "battle", "map_size": size, "max_cycles": 300}).match(
        mfrl.load_policy("champion"), bot, 4
    )
    assert (winner(survivors) == 1).sum() >= 3
