"""Runs that versions 0.1 and 0.2 saved open, play and go on as they did there. fixtures/record.py made them."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import mfrl
from mfrl.runs import format1
from mfrl.runs.files import checksum, load_tensors
from mfrl.runs.history import History

FIXTURES = Path(__file__).with_name("fixtures")
EXPECTED = {
    f"{file.parent.name}/{name}": expected
    for file in sorted(FIXTURES.glob("*/expected.json"))
    for name, expected in json.loads(file.read_text()).items()
}
# In 0.1, past selves and rivals had the present temperature. In 0.2, statistics counted a step before it was complete.
DRIFTING = ("format-1/mfq", "format-1/rival", "format-3/images", "format-3/from-python")


@pytest.fixture
def record(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(FIXTURES)
    monkeypatch.chdir(tmp_path)
    __import__("shy")
    return __import__("record")


@pytest.mark.parametrize("name", EXPECTED)
def test_a_policy_takes_the_same_actions(record, name, capsys):
    assert record.actions(FIXTURES / name) == EXPECTED[name]["actions"]
    assert not capsys.readouterr().err


@pytest.mark.parametrize("name", EXPECTED)
def test_a_run_goes_on_to_the_same_weights(record, no_final_games, name):
    ours, theirs = torch.tensor(record.biases_after_resuming(FIXTURES / name)), torch.tensor(EXPECTED[name]["biases"])
    saved = torch.stack(
        [each for key, each in sorted(mfrl.load_policy(FIXTURES / name).weights.items()) if "duel.bias" in key]
    )
    assert (ours - theirs).norm() < (0.5 if name in DRIFTING else 0.02) * (saved - theirs).norm()


@pytest.mark.parametrize("name", ["format-1/rival", "format-3/mfq"])
def test_a_converted_run_goes_on_again_with_its_rival(cli, name):
    shutil.copytree(FIXTURES / name, "run")
    for steps in (600, 800):
        cli("train", "resume=run", f"steps={steps}")
    assert mfrl.load_policy("run").description.agent_steps >= 800
    cli("evaluate", f"players=[run,{FIXTURES / 'format-1/mffp'}]", "games=1", "env.map_size=16", "env.max_cycles=3")


@pytest.mark.parametrize("name", ["format-1/mfq", "format-1/mffp", "format-3/mffp"])
def test_init_from_takes_the_saved_mean_field_and_network(tmp_path, name):
    small = {"env.map_size": 16, "worlds": 2, "steps": 1, "batch_size": 999, "final_cycles": 1}
    started = mfrl.train(init_from=FIXTURES / name, run_dir=tmp_path, algo=Path(name).name, **small)
    saved = mfrl.load_policy(FIXTURES / name)
    assert started.description.algo.mean_field == saved.description.algo.mean_field
    assert all(torch.equal(each, saved.weights[key]) for key, each in started.weights.items() if each.dim())


def test_the_champion_of_0_2_opens_though_its_file_is_older_than_format_3():
    described = mfrl.load_policy(FIXTURES / "champion-0.2.safetensors").description
    assert described.algo.name == "mfac" and not described.algo.normalise


def test_a_run_that_goes_on_under_another_champion_keeps_the_two_curves_apart(cli):
    shutil.copytree(FIXTURES / "format-3/mfac", "run")
    cli("train", "resume=run", "steps=600")
    series = History.read(Path("run")).series()
    assert series["lead/champion-8e6c014b3519"].tolist() == [[400, -6]]
    assert series["lead/champion"][:, 0].tolist() == [600]
    assert series["lead/rush"][:, 0].tolist() == [400, 600]


def test_a_plugin_that_was_edited_since_0_2_is_noticed(record, tmp_path):
    shutil.copytree(FIXTURES / "format-3/plugin", "run")
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("digest: 4fbe", "digest: aaaa"))
    with pytest.raises(mfrl.InputError, match="accept_edits=true"):
        mfrl.train(resume="run", steps=800)


@pytest.mark.parametrize("key", ["env.channels=few_first", "env.kind_order=listed", "network.pad=false"])
def test_the_keys_for_runs_of_0_1_are_gone(record, key):
    with pytest.raises(mfrl.InputError, match=key.partition("=")[0]):
        mfrl.train("lamps", key, steps=1)


def test_a_run_of_0_1_that_0_2_has_saved_again_plays_the_same(record):
    source, path = FIXTURES / "format-1/images/policy.safetensors", Path("images")
    weights, details = format1.policy(*load_tensors(source), source)
    text = json.dumps(details)
    assert "few_first" in text
    save_file(weights, path, {"format": "3", "details": text, "checksum": checksum(weights, text)})
    assert record.actions(path) == EXPECTED["format-1/images"]["actions"]


@pytest.mark.parametrize("name", ["format-1/images", "format-3/images"])
def test_a_run_that_starts_from_old_weights_reads_its_game_as_they_did(record, name):
    algo = mfrl.load_policy(FIXTURES / name).description.algo.name
    mfrl.train("lamps", init_from=FIXTURES / name, run_dir="images", algo=algo, steps=1, batch_size=999, final_cycles=0)
    started, saved = mfrl.load_policy("images"), mfrl.load_policy(FIXTURES / name)
    assert started.description.trained_in["observation"] == saved.description.trained_in["observation"]
    assert started.description.network == saved.description.network
