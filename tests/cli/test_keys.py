"""Each key takes effect, or is refused by name."""

from pathlib import Path

import pytest

import mfrl
from mfrl.core.composition import Request
from mfrl.envs import InputError, ising_v0, make
from mfrl.evaluation.calls import request_for


@pytest.mark.parametrize(
    ("context", "override"),
    [
        ("algo=il", "algo.mean_field.waves=4"),
        ("algo=il", "algo.mean_field={radius:3}"),
        ("algo=il", "network.field_hidden=[8]"),
        ("algo=ac", "algo.field_in_actor=true"),
        ("algo=mfq", "algo.clip=0.1"),
        ("algo=mffp", "algo.clip=0.1"),
        ("algo=mfq algo.replay=3", "algo.rollout=5"),
        ("algo=mfq memory_mb=20", "algo.replay=100"),
        ("algo.mean_field.kind=action", "algo.mean_field.size=8"),
        ("algo.mean_field.kind=action algo.mean_field.over=army", "algo.mean_field.radius=2"),
        ("algo.sharing.weight=0", "algo.sharing.warm_up=5"),
        ("self_play.past_share=0", "self_play.rivals=[rush]"),
        ("self_play.past_share=0", "self_play.pool=4"),
        ("self_play.past_share=1 worlds=2", "self_play.seats=2"),
        ("env.view=magent2 worlds=1", "env.detail=2"),
        ("", "env.minimap_mode=true"),
        ("", "network.image_hidden=[8]"),
        ("", "default_mean_field={fixed:none}"),
        ("env=ising", "algo.mean_field.radius=2"),
        ("env=ising", "algo.sharing.weight=1"),
        ("env=ising", "games=3"),
        ("env=squeeze algo.mean_field.kind=action", "algo.mean_field.over=army"),
    ],
)
def test_a_key_that_training_would_ignore(refusal, context, override):
    assert override.partition("=")[0] in refusal("train", *context.split(), override)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("override", "upgrade"),
    [
        ("algo.mean_field.radius=2", "add algo.mean_field.kind=action"),
        ("algo=mfq env.reward_changes={kill:3}", "env.rewards=shaped"),
    ],
)
def test_a_key_of_another_part_names_that_part(refusal, override, upgrade):
    assert upgrade in refusal("train", *override.split())


def test_a_key_in_a_users_config_file_counts_as_chosen(refusal):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/near.yaml").write_text("# @package _global_\nalgo:\n  mean_field: {radius: 2}\n")
    assert "algo.mean_field.radius has no effect" in refusal("train", "--config-dir=mine", "experiment=near", "algo=il")


@pytest.mark.parametrize("command", ["evaluate", "render"])
@pytest.mark.parametrize("override", ["env.view=magent2", "env.mask_attacks=false", "env.rewards=paper"])
def test_a_key_that_a_match_would_ignore(refusal, command, override):
    assert override.partition("=")[0] in refusal(command, override)


def test_the_rules_of_ising_have_no_temperature():
    for build in (lambda: make("ising", temperature=1), lambda: ising_v0.parallel_env(temperature=1)):
        with pytest.raises(InputError, match="temperature has no effect"):
            build()


@pytest.mark.parametrize(
    ("command", "overrides", "advice"),
    [
        ("check", "algo.name=mfq", "with algo=mfq"),
        ("check", "experiment=paper algo.name=mfac", "with algo=mfac"),
        ("check", "env.name=battlefield", "with env=battlefield"),
        ("check", "--config-dir=mine experiment=named", "`algo: mfq`"),
        ("evaluate", "env.name=combined_arms games=1 env.max_cycles=1", "with env=combined_arms"),
    ],
)
def test_a_name_that_belongs_to_another_option(refusal, command, overrides, advice):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/named.yaml").write_text("# @package _global_\nalgo: {name: mfq}\n")
    assert advice in refusal(command, *overrides.split())


def test_a_name_of_another_learner_from_python(cli, tiny):
    with pytest.raises(InputError, match="choose the learner with algo=mfq"):
        mfrl.train(None, *tiny, steps=1, algo={"name": "mfq"})


def test_names_that_mislead_nobody(cli, trainer, tiny):
    assert trainer("algo.name=mine").config.algo.name == "mine"
    assert trainer("algo=mfq", "algo.name=mfq").config.algo.name == "mfq"
    scenario = make("combined_arms", map_size=20).scenario
    assert request_for("train", scenario, [], {}).values["env"]["name"] == "combined_arms"
    Path("mine/algo").mkdir(parents=True)
    Path("mine/algo/patient.yaml").write_text("defaults: [mfq, _self_]\nreuse: 2\n")
    cli("train", "--config-dir=mine", "algo=patient", *tiny, "workers=1", "steps=1", "run_dir=run")
    assert mfrl.load_policy("run").description.algo.name == "mfq"


def test_the_keys_that_come_with_an_option_are_not_the_users():
    request = Request.of("solve", ["game=sis", "evaluation=sampled", "seed=1"])
    assert request.chose("seed") and not request.chose("game.recovery") and not request.chose("iterations")
