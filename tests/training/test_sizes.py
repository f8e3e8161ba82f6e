"""How a CPU's worlds and batch follow the budget."""

import json

import pytest

import mfrl
from mfrl.evaluation.calls import request_for
from mfrl.runs.directory import read_config
from mfrl.training.api import plan_call


def sizes(keys):
    config = plan_call(request_for("train", None, ["device=cpu", "workers=1", *keys.split()], {})).config
    return config.worlds, config.batch_size


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", (96, 2048)),
        ("steps=60000000", (96, 2048)),
        ("steps=8437500", (63, 1536)),  # 9/16 of 15 million, so 3/4 of the batch
        ("steps=16875000 workers=2", (63, 1536)),
        ("minutes=0.1", (34, 1024)),
        ("minutes=0.1 steps=900000000 worlds=5", (5, 1024)),
        ("steps=240000000", (272, 4096)),
        ("minutes=6000", (770, 8192)),
        ("cycles=3", (96, 2048)),
        ("minutes=0.1 env=combined_arms", (48, 2048)),
    ],
)
def test_the_sizes_follow_the_budget(keys, expected):
    assert sizes(keys) == expected


def test_a_long_budget_shortens_no_replay():
    """The run would be refused if `memory_mb` could not hold it."""
    assert 96 < sizes("algo=mfq algo.replay=100 minutes=6000")[0] < 770


def test_nor_does_it_outgrow_the_machine(monkeypatch):
    monkeypatch.setattr("mfrl.training.sizes.free_memory", lambda _: 1e6)
    assert sizes("minutes=6000")[0] == 96


def test_only_the_ranks_on_this_machine_share_its_memory(monkeypatch):
    monkeypatch.setattr("mfrl.training.sizes.free_memory", lambda _: 1e9)
    alone = sizes("minutes=6000")
    for variable, value in {"RANK": "0", "WORLD_SIZE": "64", "LOCAL_WORLD_SIZE": "1"}.items():
        monkeypatch.setenv(variable, value)
    assert sizes("minutes=6000 workers=64") == alone and alone[0] > 96


def test_a_run_that_is_extended_keeps_its_sizes(tmp_path):
    mfrl.train(steps=1, workers=1, device="cpu", final_cycles=0, run_dir=tmp_path)
    mfrl.train(resume=tmp_path, steps=10**9, cycles=2)
    assert read_config(tmp_path)["worlds"] == 34
    assert json.loads((tmp_path / "summary.json").read_text())["cycles"] == 2
