"""Imports run one way, and no code asks which learner or environment it has."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mfrl

PACKAGE = Path(mfrl.__file__).parent
SOURCES = sorted(
    Path(folder, name).relative_to(PACKAGE)
    for folder, _, names in os.walk(PACKAGE, followlinks=True)
    for name in names
    if name.endswith(".py") and Path(folder) != PACKAGE
)
MAY_IMPORT = {
    "conf": [],
    "core": [],
    "runs": ["core"],
    "games": ["core"],
    "envs": ["core", "games"],
    "models": ["core", "envs"],
    "learners": ["core", "envs", "models"],
    "fast": ["core", "models", "learners"],
    "players": ["core", "runs", "envs", "models", "learners", "fast"],
    "solvers": ["core", "runs", "games", "envs", "models", "players"],
    "evaluation": ["core", "runs", "games", "envs", "players"],
    "training": ["core", "runs", "envs", "models", "learners", "fast", "players", "solvers", "evaluation"],
    "cli": ["core", "runs", "envs", "players", "evaluation", "training", "games", "solvers"],
}
FAMILIES = ("battle", "repeated", "pettingzoo", "game")


def imports(source):
    for node in ast.walk(ast.parse((PACKAGE / source).read_text())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_the_layers_have_no_circle():
    order = list(MAY_IMPORT)
    assert all(order.index(lower) < order.index(folder) for folder in order for lower in MAY_IMPORT[folder])
    assert {source.parts[0] for source in SOURCES} == set(order)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(folder):
    for source in (each for each in SOURCES if each.parts[0] == folder):
        for name in (each for each in imports(source) if each[0] == "mfrl" and len(each) > 1):
            assert name[1] in (folder, *MAY_IMPORT[folder]), f"{source} imports {'.'.join(name)}"
            if source.parts[:2] in [("envs", family) for family in FAMILIES] and name[2:3] != [source.parts[1]]:
                # Each family may offer PettingZoo views, and takes nothing else from another.
                assert name[2:4] == ["pettingzoo", "view"] or not set(name[2:3]) & set(FAMILIES), source


def test_the_command_line_reads_its_keys_before_it_loads_pytorch():
    script = "import sys, mfrl.cli.main; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_no_code_asks_which_learner_or_environment_it_has():
    classes = "Battle|Ising|Squeeze|Adapter|QLearner|ActorCritic|QModel"
    names = "q|actor_critic|battle|ising|squeeze|pettingzoo|mfq|mfac|mffp"
    question = re.compile(rf'isinstance\(.*\b({classes})\b|[=!]= "({names})"|_getframe|walk_stack|inspect\.stack')
    for source in (each for each in SOURCES if each.name != "format1.py"):
        for line in (PACKAGE / source).read_text().splitlines():
            assert "critic " in line or not question.search(line), f"{source}: {line}"
