import io
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image

from mfrl.cli.main import main
from mfrl.envs import Neighbourhood
from mfrl.evaluation.calls import request_for
from mfrl.training.api import plan_call
from mfrl.training.assembly import assemble
from mfrl.training.communicator import Communicator
from mfrl.training.reports import AgainstPlayers, Report

torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(params=["numba", "tensor", pytest.param("cuda", marks=pytest.mark.cuda)])
def backend(request):
    """Options for `mfrl.envs.make` that choose each set of kernels in turn."""
    return {"numba": {}, "tensor": {"kernels": "tensor"}, "cuda": {"device": "cuda"}}[request.param]


@pytest.fixture
def neighbours_of():
    """What each agent of some worlds is shown of its neighbours, (W, N, ...), perhaps after all announce `choices`."""

    def read(worlds, choices=None, **asked):
        observation = worlds.observer(Neighbourhood(**asked)).observe(worlds)
        rows = torch.arange(worlds.alive.numel(), device=worlds.device)
        if choices is not None:
            choices = torch.tensor(choices, device=worlds.device).view(-1)
            observation.announce(rows[choices >= 0], choices[choices >= 0])
        return observation.neighbours(rows).unflatten(0, worlds.alive.shape).cpu()

    return read


TINY = [
    "env.map_size=16", "env.max_cycles=15", "worlds=4", "batch_size=64", "network.hidden=[16]", "device=cpu",
    "final_cycles=4",
]  # fmt: skip


@pytest.fixture
def tiny():
    """Overrides for a run that takes a moment."""
    return list(TINY)


@pytest.fixture
def cli(monkeypatch, tmp_path):
    """Runs the command in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    monkeypatch.setattr(sys, "path", sys.path[:])

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["mfrl", *map(str, arguments)])
        main()

    return run


@pytest.fixture
def refusal(cli):
    """Runs the command, and returns the one line with which it refuses."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            cli(*arguments)
        assert str(stop.value).startswith("mfrl: ")
        assert "\n" not in str(stop.value)
        return str(stop.value)

    return run


@pytest.fixture
def trainer():
    """Builds a tiny trainer from overrides."""

    def build(*overrides, base=TINY):
        config = plan_call(request_for("train", None, [*base, *overrides], {})).config
        built = assemble(config, Communicator())
        built.warm_up([rival.contestant for rival in config.find_rivals()])
        return built

    return build


@pytest.fixture
def no_final_games(monkeypatch):
    """For a saved run, whose `final_cycles` cannot be shortened."""
    monkeypatch.setattr(AgainstPlayers, "final", lambda *_: Report({}))


@pytest.fixture
def picture():
    """Opens an image, and leaves no file open."""
    return lambda path: Image.open(io.BytesIO(Path(path).read_bytes()))
