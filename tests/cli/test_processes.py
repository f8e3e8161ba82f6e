"""Real processes: signals, kills, several ranks, and sweeps."""

import json
import os
import random
import signal
import subprocess
import sys
import time

import psutil
import pytest
import torch

from mfrl.runs.files import load_tensors

TRAIN = [sys.executable, "-m", "mfrl", "train"]
TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
    "-m",
    "mfrl",
    "train",
]


@pytest.fixture
def start(tmp_path):
    started = []

    def launch(*command):
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True, **output))
        return started[-1]

    yield launch
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def finish(process, status=0):
    output, _ = process.communicate(timeout=200)
    assert process.returncode == status, output
    assert "Traceback" not in output
    return output


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def checkpoint(run):
    return load_tensors(run / "checkpoint.safetensors")[0]


def assert_same(one, other):
    torch.testing.assert_close(checkpoint(one), checkpoint(other), atol=0, rtol=0)


@pytest.mark.filterwarnings("ignore:.* is multi-threaded")  # the test itself forks
@pytest.mark.parametrize("lives", [8, pytest.param(20, marks=pytest.mark.slow)])
def test_a_run_killed_again_and_again_ends_with_the_same_weights(start, cli, tiny, tmp_path, lives):
    """Each life is a fork, which spares the imports. Every fourth kill waits for a save to be under way."""
    options = [*tiny, "algo=mfq", "algo.mean_field.waves=2", "workers=1", "checkpoint_seconds=0"]
    options.append(f"steps={4000 * lives}")
    cli("train", *options, "run_dir=whole", "checkpoint_seconds=60")
    run, moments, during_saves = tmp_path / "killed", random.Random(0), 0
    for life in range(lives):
        logs = len(list(run.glob("events*")))
        if (child := os.fork()) == 0:
            try:
                cli("train", *(["resume=killed"] if life else [*options, "run_dir=killed"]))
            finally:
                os._exit(0)
        wait_for(lambda logs=logs: len(list(run.glob("events*"))) > logs)
        time.sleep(moments.uniform(0, 0.08) * bool(life))
        while life % 4 == 3 and not (run / ".partial-checkpoint.safetensors").exists():
            assert psutil.Process(child).status() != psutil.STATUS_ZOMBIE
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        during_saves += bool(list(run.glob(".partial*")))
    cli("train", "resume=killed", "checkpoint_seconds=60")
    assert during_saves > 0
    assert_same(tmp_path / "whole", run)
    assert {path.name for path in run.glob(".*")} <= {".lock"}


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGINT, 2), (signal.SIGTERM, 1)])
def test_a_signal_saves_and_stops(start, tiny, tmp_path, number, workers):
    process = start(*TRAIN, *tiny, f"workers={workers}", "minutes=10", "run_dir=run")
    assert any("agent-steps/s" in line for line in process.stdout)
    os.killpg(process.pid, number)
    assert "resume=run" in finish(process, 128 + number)
    assert f"{workers - 1}/learner0.weights" in checkpoint(tmp_path / "run")


@pytest.mark.parametrize("algo", ["mfq", pytest.param("mffp", marks=pytest.mark.slow)])
def test_two_ranks_share_weights_not_worlds_and_resume_exactly(start, tiny, tmp_path, algo):
    options = [*tiny, f"algo={algo}", "algo.mean_field.waves=2", "steps=15000"]
    assert finish(start(*TORCHRUN, *options, "run_dir=whole")).count("Trained for") == 1
    saved = checkpoint(tmp_path / "whole")
    assert saved["0/learner0.steps"] > 50
    assert torch.equal(saved["0/learner0.weights"], saved["1/learner0.weights"])
    assert not torch.equal(saved["0/worlds.cell"], saved["1/worlds.cell"])

    process = start(*TRAIN, *options, "workers=2", "run_dir=cut", "checkpoint_seconds=0")
    wait_for((tmp_path / "cut" / "summary.json").exists)
    psutil.Process(process.pid).children()[0].kill()
    assert "lost touch" in finish(process, 1)
    finish(start(*TORCHRUN, "resume=cut", "checkpoint_seconds=60"))
    assert_same(tmp_path / "whole", tmp_path / "cut")


def test_torchrun_ends_with_an_error_when_a_rank_dies(start, tiny):
    process = start(*TORCHRUN, *tiny, "minutes=10", "run_dir=run")
    assert any("agent-steps/s" in line for line in process.stdout)
    psutil.Process(process.pid).children()[-1].kill()
    assert process.wait(60) != 0


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_sweep_gives_each_job_a_run(start, tiny, tmp_path, launcher):
    finish(start(*TRAIN, "--multirun", f"hydra/launcher={launcher}", *tiny, "steps=200", "seed=1,2"))
    summaries = list(tmp_path.glob("runs/sweep-*/*/summary.json"))
    assert [json.loads(path.read_text())["finished"] for path in summaries] == [True, True]


@pytest.mark.parametrize(("command", "result"), [("train", "summary.json"), ("evaluate", "results.json")])
def test_the_work_is_saved_when_its_reader_goes_away(start, tiny, tmp_path, command, result):
    keys = [*tiny, "workers=1", "steps=2000", "run_dir=out"]
    keys = keys if command == "train" else ["players=[rush,hold,random]", "games=2", "env.map_size=16", "out=out"]
    process = start(*TRAIN[:-1], command, *keys)
    process.stdout.close()
    process.stdout = None
    if command == "evaluate":
        wait_for((tmp_path / "out").exists)
        process.send_signal(signal.SIGHUP)
    assert process.wait(200) == 0
    assert json.loads((tmp_path / "out" / result).read_text()).get("finished", True)


def test_a_film_that_does_not_fit_leaves_the_earlier_one(start, tmp_path):
    (tmp_path / "a.mp4").write_text("the good film")
    script = """
import resource, mfrl.cli.main, mfrl.runs.film as film
def limited(frames, *rest, write=film.write_mp4):
    frames = list(frames)  # first, since Numba may have a cache to write
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
    write(frames, *rest)
film.write_mp4 = limited
mfrl.cli.main.main()
"""
    process = start(sys.executable, "-c", script, "render", "players=[rush,rush]", "env.map_size=20", "out=a.mp4")
    assert "could not write" in finish(process, 1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the good film"]


def test_workers_with_threads_train_even_after_the_caller_has_used_threads(start, tmp_path):
    script = """
import torch, mfrl
torch.set_num_threads(2)
torch.ones(10**7).sum()
mfrl.train(workers=2, threads=2, steps=1, device="cpu", final_cycles=1, run_dir="run")
"""
    assert "Trained for" in finish(start(sys.executable, "-c", script))


def test_the_forks_of_a_final_report_end_when_the_run_is_killed():
    script = "import time; from mfrl.core.forks import side_by_side as run; "
    script += "jobs = run([lambda: (print(flush=True), time.sleep(600))] * 2, 2); list(jobs.__enter__())"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        parent.kill()
        assert parent.communicate(timeout=60)[0] in (b"", b"\n")  # it returns once no fork holds the pipe
