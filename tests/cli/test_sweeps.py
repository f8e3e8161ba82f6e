"""One job's end is not the sweep's, a signal is, and a time limit is neither."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from hydra.core.config_store import ConfigStore

SWEEP = [sys.executable, "-m", "mfrl", "train", "--multirun"]
# A plug-in that stands in for training, so that a launcher's processes need not load PyTorch.
STAND_IN = """
import sys, types, mfrl.cli.main as main
from pathlib import Path

def run(request):
    seed = request.values["seed"]
    if seed == 1:
        raise FloatingPointError("the loss is not finite")
    if seed == 2:
        raise KeyError("oops")
    if seed == 3:
        sys.exit(-1)
    Path(request.values["run_dir"], "done").write_text(request.values["algo"]["name"])

sys.modules["mfrl.cli.train"] = types.SimpleNamespace(run=run)
sys.modules["mfrl.core.machine"] = types.SimpleNamespace(reuse_freed_memory=lambda: None)
sys.modules["mfrl.runs.directory"] = types.SimpleNamespace(fresh_path=None)
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def launch(*arguments, **variables):
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        started.append(subprocess.Popen([*SWEEP, *arguments], cwd=tmp_path, env=os.environ | variables, **options))
        return started[-1]

    yield launch
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stderr.close()


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.05)


def summaries(directory):
    return {path.parent.name: json.loads(path.read_text()) for path in directory.glob("**/summary.json")}


def test_the_jobs_after_one_that_diverges_finish(cli, tiny, capsys):
    keys = [*tiny, "steps=3000", "run_dir=sweep", "algo.learning_rate.start=1e30,0.002"]
    with pytest.raises(SystemExit, match=r"^1$"):
        cli("train", "--multirun", *keys)
    assert summaries(Path("sweep"))["algo.learning_rate.start=0.002"]["finished"]
    assert "1 of 2 jobs failed:\n  algo.learning_rate.start=1e+30: " in capsys.readouterr().err


def test_refused_keys_fail_only_their_job_in_any_command(cli, capsys):
    keys = ["env=nowhere,ising,battle", "players=[rush,hold]", "games=1", "env.max_cycles=2", "out=sweep"]
    with pytest.raises(SystemExit, match=r"^1$"):
        cli("evaluate", "--multirun", *keys)
    assert Path("sweep/env=battle/results.json").exists()
    nowhere, ising = capsys.readouterr().err.splitlines()[-2:]
    assert "env=nowhere: it should be one of" in nowhere and "env=ising has no armies" in ising


def test_a_fault_of_every_job_is_one_line(refusal):
    assert "unknown key sead" in refusal("train", "--multirun", "sead=1,2")


@pytest.mark.parametrize("launcher", ["basic", "joblib", pytest.param("submitit_local", marks=pytest.mark.slow)])
def test_every_failed_job_is_named(start, tmp_path, launcher):
    (tmp_path / "stand_in.py").write_text(STAND_IN)
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/x.yaml").write_text("# @package _global_\ndefaults: [override /algo: il]\n")
    keys = ["--config-dir=.", "experiment=x", "plugins=[stand_in]", "seed=1,2,3,4", "run_dir=sweep"]
    process = start(f"hydra/launcher={launcher}", *keys)
    assert process.communicate()[1].splitlines()[-4:] == [
        "mfrl: 3 of 4 jobs failed:",
        "  seed=1: the loss is not finite",
        "  seed=2: KeyError: 'oops'",
        "  seed=3: SystemExit: -1",
    ]
    assert process.returncode == 1 and (tmp_path / "sweep/seed=4/done").read_text() == "il"


@pytest.mark.parametrize(
    ("keys", "send", "number", "running"),
    [
        ("hydra/launcher=basic seed=1,2", os.kill, signal.SIGTERM, 1),
        ("hydra/launcher=joblib hydra.launcher.n_jobs=2 seed=1,2,3", os.kill, signal.SIGTERM, 2),
        ("hydra/launcher=joblib hydra.launcher.n_jobs=2", os.killpg, signal.SIGINT, 1),  # one worker is idle
        pytest.param("hydra/launcher=submitit_local", os.killpg, signal.SIGINT, 1, marks=pytest.mark.slow),
    ],
    ids=["basic", "joblib", "idle", "submitit"],
)
def test_a_signal_saves_and_stops_the_whole_sweep(start, tiny, tmp_path, keys, send, number, running):
    process = start(*keys.split(), *tiny, "minutes=10", "checkpoint_seconds=600", "report_seconds=0")
    wait_for(lambda: len(list(tmp_path.glob("runs/*/*/reports.json"))) == running, process)
    send(process.pid, number)
    assert "Traceback" not in process.communicate(timeout=200)[1] and process.returncode == 128 + number
    assert len(list(tmp_path.glob("runs/*/*/checkpoint.safetensors"))) == running
    assert [each["finished"] for each in summaries(tmp_path).values()] == [False] * running


SBATCH = """#!/bin/sh
cp "$1" submitted.sh
echo Submitted batch job 7
"""
TIME_LIMIT = """
import os, signal

if "SLURM_JOB_ID" in os.environ and not os.path.exists("asked"):
    from mfrl.training.trainer import Trainer

    iterate = Trainer.iterate
    Trainer.iterate = lambda *arguments: (signal.raise_signal(signal.SIGUSR2), iterate(*arguments))[1]
"""


def test_a_slurm_job_that_runs_out_of_time_is_requeued_and_goes_on(start, tiny, tmp_path):
    """The test plays Slurm: it runs what was submitted, and again once that has asked to be requeued."""
    (tmp_path / "time_limit.py").write_text(TIME_LIMIT)
    (tools := tmp_path / "bin").mkdir()
    scripts = {
        "sbatch": SBATCH,
        "scontrol": '#!/bin/sh\necho "$@" > asked\n',
        "srun": "#!/bin/sh\n",
        "sacct": "#!/bin/sh\n",
    }
    for name, script in scripts.items():
        (tools / name).write_text(script)
        (tools / name).chmod(0o755)
    path = f"{tools}{os.pathsep}{os.environ['PATH']}"
    # With so short a limit, submitit takes any signal for a time-out, and not for pre-emption.
    launcher = ["hydra/launcher=submitit_slurm", "hydra.launcher.partition=p", "hydra.launcher.timeout_min=5"]
    sweep = start(*launcher, *tiny, "steps=3000", "plugins=[time_limit]", PATH=path)
    wait_for(lambda: list(tmp_path.glob("runs/*/.submitit/7/7_submitted.pkl")), sweep)
    assert "--signal=USR2@120" in (tmp_path / "submitted.sh").read_text()
    (directory,) = tmp_path.glob("runs/*")
    job = {
        "args": [sys.executable, "-m", "submitit.core._submit", f"{directory}/.submitit/%j"],
        "env": os.environ | {"PATH": path, "SUBMITIT_EXECUTOR": "slurm", "SLURM_JOB_ID": "7"},
        "cwd": tmp_path,
    }
    subprocess.run(**job)
    assert (tmp_path / "asked").read_text() == "requeue 7\n"
    assert not summaries(directory)["0"]["finished"] and (directory / "0/checkpoint.safetensors").exists()
    subprocess.run(**job, check=True)
    assert sweep.wait(200) == 0 and list(tmp_path.glob("runs/*")) == [directory]
    assert summaries(directory)["0"]["finished"] and len(list(directory.glob("0/events*"))) == 2


@pytest.mark.parametrize(
    ("command", "launcher", "key", "value"),
    [("evaluate", "submitit_slurm", "max_num_timeout", 0), ("train", "submitit_local", "timeout_min", 525600)],
)
def test_work_that_cannot_resume_is_not_requeued_and_this_machine_has_no_limit(
    cli, capsys, command, launcher, key, value
):
    cli(command, f"hydra/launcher={launcher}", "--cfg", "hydra", "--package", "hydra.launcher")
    assert yaml.safe_load(capsys.readouterr().out)[key] == value


@pytest.mark.parametrize("launcher", ["joblib", "submitit_slurm"])
def test_a_launcher_that_is_not_installed_names_the_extra(cli, refusal, monkeypatch, launcher):
    cli("train", "--cfg", "job")  # Hydra finds its launchers
    monkeypatch.delitem(ConfigStore.instance().repo["hydra"]["launcher"], f"{launcher}.yaml")
    assert '".[sweep]"' in refusal("train", "--multirun", f"hydra/launcher={launcher}", "seed=1,2")
