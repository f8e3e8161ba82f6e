"""Fills in the keys that a config leaves open, and tries the job in miniature before anything large is built."""

import os

import joblib
import torch

import mfrl.envs
from mfrl.core.errors import InputError
from mfrl.core.machine import choose_device, require_memory
from mfrl.envs.worlds import Worlds
from mfrl.learners.base import LEARNERS
from mfrl.learners.buffer import FEWEST_STEPS, Job, steps_that_fit
from mfrl.training.communicator import launched_ranks
from mfrl.training.config import TrainConfig
from mfrl.training.opponents import unused_self_play_keys

LEFT_TO_THE_MACHINE = ("device", "workers", "threads", "worlds", "batch_size", "memory_mb", "precision", "compile")
MOST_WORKERS = 8  # beyond this, averaging gradients only makes the batch larger
LARGE_WORLD = 50_000  # agents; one process with threads then saves a copy of it per core
SMALL_BATCH = 64
H100_PROCESSORS, AMPLE_GPU_BYTES = 132, 24e9
WORKING_STEPS = 3  # observing and acting take about as much memory as this many stored steps


def rank_device(name: str) -> torch.device:
    device = choose_device(name)
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}") if launched_ranks() else device
        torch.cuda.set_device(device)
    return device


def resolve_defaults(config: TrainConfig) -> tuple[TrainConfig, dict[str, str]]:
    """`config` with no null left, so that a resumed run goes on as it began; and the keys that it would ignore."""
    device = rank_device(config.device)
    environment, settings = mfrl.envs.resolve(config.env_with_objects())
    miniature, agents = environment.miniature(settings, device)
    config = _suited(config, device, agents)
    return config, _try_out(config, miniature, agents)


def _suited(config: TrainConfig, device: torch.device, agents: int) -> TrainConfig:
    on_gpu = device.type == "cuda"
    sizes, share = config.sizes["cuda" if on_gpu else "cpu"], 1.0
    if on_gpu:
        card = torch.cuda.get_device_properties(device)
        share = min(card.multi_processor_count / H100_PROCESSORS, card.total_memory / AMPLE_GPU_BYTES, 1)

    cores = min(joblib.cpu_count(only_physical_cores=True), torch.get_num_threads())
    workers = launched_ranks() or config.workers or (1 if on_gpu or agents > LARGE_WORLD else min(cores, MOST_WORKERS))
    if launched_ranks() and config.workers not in (None, workers):
        raise InputError(f"this run has workers={config.workers}, but torchrun started {workers} processes")
    if on_gpu and workers > 1 and not launched_ranks():
        raise InputError(
            f"workers={workers} on GPUs: start them with torchrun --nproc-per-node {workers} -m mfrl train"
        )

    worlds = config.worlds or max(round(sizes.agents * share / agents), 1)
    batch_size = min(sizes.batch_size * share, max(2 * worlds * agents, SMALL_BATCH))  # few agents still get updates
    suited = {
        "threads": cores if agents > LARGE_WORLD and workers == 1 else 1,
        "worlds": worlds,
        "batch_size": max(int(batch_size) // 8 * 8, 8),
        "memory_mb": sizes.memory_mb * share,
        "precision": "bfloat16" if _fast_bfloat16(device) else "float32",
        "compile": False,
    }
    unset = {key: value for key, value in suited.items() if getattr(config, key) is None}
    return config.model_copy(
        update=unset | {"workers": workers, "device": "cpu" if not on_gpu else config.device.replace("auto", "cuda")}
    )


def _fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    flags = torch.cpu.get_capabilities()
    return bool(flags.get("avx512_bf16") or flags.get("amx_bf16"))


def _try_out(config: TrainConfig, miniature: Worlds, agents: int) -> dict[str, str]:
    """Build a learner for one agent, to learn what the whole job would need and which keys it would ignore."""
    assert config.worlds and config.workers and config.memory_mb
    algo, device, slots = config.algo, miniature.device, config.worlds * agents
    learner_class, first = LEARNERS[algo.learner], torch.zeros(1, dtype=torch.int64, device=device)
    observer = miniature.observer(learner_class.Model.neighbourhood_for(algo))
    job = Job(first, 1, observer, observer.observe(miniature).inputs(first), 1, memory_mb=1e9)
    specs = observer.spec.each(1 if config.self_play.shared else len(miniature.team_names))
    with torch.random.fork_rng(devices=[]):
        learners = [
            learner_class(algo, learner_class.Model(spec, algo, config.network).to(device), job) for spec in specs
        ]
    buffer, by_learner = learners[0].buffer, [learner.unused_keys() for learner in learners]

    processes = 1 if device.type == "cuda" else int(os.environ.get("LOCAL_WORLD_SIZE", config.workers))
    step_bytes = processes * slots * buffer.row_bytes
    purpose = f"{processes} x {config.worlds:,} worlds of {agents:,} agents"
    require_memory((FEWEST_STEPS + WORKING_STEPS) * step_bytes, device, purpose)
    steps = min(steps_that_fit(buffer.row_bytes, slots, config.memory_mb), buffer.steps_wanted)
    require_memory((steps + WORKING_STEPS) * step_bytes, device, f"{steps} steps of {purpose}")

    unused = {key: reason for key, reason in by_learner[0].items() if all(key in each for each in by_learner)}
    if steps < buffer.steps_wanted:
        unused["algo.replay"] = f"memory_mb={config.memory_mb:g} holds only {steps} steps"
    if steps <= algo.rollout:
        unused["algo.rollout"] = f"the learner keeps only {steps} steps, so raise memory_mb or algo.replay"
    unused |= observer.unused_keys() | miniature.unused_keys()
    return unused | unused_self_play_keys(config, config.worlds)
