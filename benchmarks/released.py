"""Training beside version 0.1, in turns on one core, in agent-steps per second.

pip install --no-deps --target build/0.1 "git+file://$PWD@42897d8"
python benchmarks/released.py build/0.1
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

AS_IN_0_1 = ["env.rewards=shaped", "env.target_hits=false", "algo.muon=0", "self_play.past_share=0.25"]
ACTOR_CRITIC = [*AS_IN_0_1, "algo.critic=q", "algo.rollout=8", "algo.sharing.weight=0", "algo.reuse=1"]
LEARNERS = {
    "mfq": [*AS_IN_0_1, "algo.mean_field.kind=action", "algo.temperature={start:0.1,end:0.03}", "algo.reuse=1"],
    "mfac": [*ACTOR_CRITIC, "algo.mean_field.kind=action"],
}


def rate(algo, *overrides, path=""):
    with tempfile.TemporaryDirectory() as folder:
        keys = f"algo={algo} steps=1000000 workers=1 device=cpu report_seconds=1e9 run_dir=run".split()
        environment = os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-m", "mfrl", "train", *keys, *overrides]
        subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
        summary = json.loads(Path(folder, "run", "summary.json").read_text())
    return summary["agent_steps"] / summary["train_seconds"]


if __name__ == "__main__":
    released = str(Path(sys.argv[1]).resolve())
    print("| Learner | 0.1 | Now, with 0.1's settings | Ratio | Now, by default | Ratio |\n" + "|---" * 6 + "|")
    for algo, settings in LEARNERS.items():
        rounds = [(rate(algo, path=released), rate(algo, *settings), rate(algo)) for _ in range(3)]
        then, alike, default = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {algo} | {then:,.0f} | {alike:,.0f} | {alike / then:.2f} | {default:,.0f} | {default / then:.2f} |")
