import sys

import hydra
import pytest
import torch
from omegaconf import OmegaConf

from mfrl.cli.main import main
from mfrl.training.config import TrainConfig
from mfrl.training.machine import suit
from mfrl.training.ranks import Ranks
from mfrl.training.trainer import Trainer

torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(params=["numba", "tensor", pytest.param("cuda", marks=pytest.mark.cuda)])
def backend(request):
    """Options for `mfrl.envs.make` that choose each set of kernels in turn."""
    return {"numba": {}, "tensor": {"kernels": "tensor"}, "cuda": {"device": "cuda"}}[request.param]


TINY = ["env.map_size=16", "env.max_cycles=15", "worlds=4", "batch_size=64", "network.hidden=[16]", "device=cpu"]


@pytest.fixture
def tiny():
    """Overrides for a run that takes a moment."""
    return list(TINY)


@pytest.fixture
def cli(monkeypatch, tmp_path):
    """Runs the command in this process, in an empty directory, with short reports."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    for name in ("CYCLES", "FILM_CYCLES"):
        monkeypatch.setattr(f"mfrl.training.reports.{name}", 4)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["mfrl", *map(str, arguments)])
        main()

    return run


@pytest.fixture
def trainer():
    """Builds a tiny trainer from overrides."""

    def build(*overrides):
        with hydra.initialize_config_module("mfrl.conf", version_base="1.3"):
            values = OmegaConf.to_container(hydra.compose("train", [*TINY, "run_dir=none", "workers=1", *overrides]))
        del values["resume"]
        return Trainer(suit(TrainConfig(**values)), Ranks())

    return build
