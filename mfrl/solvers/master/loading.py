"""Opens the policy of a run of `solver=master` or of `env=game`."""

from pathlib import Path

import torch

from mfrl.core.errors import InputError
from mfrl.core.settings import parse
from mfrl.envs.game.observer import GameObserver, Outline
from mfrl.runs.directory import POLICY
from mfrl.runs.files import load_tensors
from mfrl.solvers.master.policy import MASTER, Architecture, MasterPolicy
from mfrl.solvers.master.population_policy import PopulationPolicy
from mfrl.solvers.master.trained import TrainedPolicy


def load(run: str | Path) -> PopulationPolicy:
    """The policy of a run of `solver=master` or of `env=game`, or of such a policy's file. No code is executed."""
    path = Path(run).expanduser()
    files = [path / MASTER, path / POLICY] if path.is_dir() else [path]
    if not (file := next(filter(Path.is_file, files), None)):
        missing = f"it has no {POLICY} of env=game, and no {MASTER}, which a run of solver=master writes"
        raise InputError(f"cannot load {run}: {missing if path.is_dir() else 'it does not exist'}")
    tensors, details = load_tensors(file)
    if details.get("family") == "game":
        return _trained(file).requires_grad_(False)
    if "master" not in details:
        raise InputError(f"{file} is not a policy of solver=master or of env=game")
    with torch.random.fork_rng(devices=[]):  # the first weights are random
        master = MasterPolicy(parse(Architecture, details["master"]))
    master.load_state_dict(tensors)
    return master.requires_grad_(False)


def _trained(file: Path) -> TrainedPolicy:
    from mfrl.players.policy import load_policy  # late, because the solvers need no learner

    policy = load_policy(file)
    outline = parse(Outline, policy.description.trained_in, f"{file} is damaged: ")
    observer = GameObserver(outline, policy.neighbourhood, torch.device("cpu"))
    return TrainedPolicy(observer, policy.models(observer.spec))
