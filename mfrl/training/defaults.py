"""Fills in the keys that a config leaves open, and tries the job in miniature before anything large is built."""

import math
from contextlib import closing

import torch

import mfrl.envs
from mfrl.core.errors import InputError
from mfrl.core.forks import LARGE_WORLD, usable_cores
from mfrl.core.machine import choose_device, has_fast_bfloat16, require_memory
from mfrl.learners.base import Learner
from mfrl.learners.buffer import FEWEST_STEPS, steps_that_fit
from mfrl.training.communicator import Communicator, launched_ranks, launcher_says, ranks_on_this_machine
from mfrl.training.config import TrainConfig
from mfrl.training.opponents import unused_self_play_keys
from mfrl.training.sizes import Trial, for_the_card, for_the_cpu, try_out

LEFT_TO_THE_MACHINE = ("device", "workers", "threads", "worlds", "batch_size", "memory_mb", "precision", "compile")
MOST_WORKERS = 8  # beyond this, averaging gradients only makes the batch larger
SMALL_BATCH, SMALL_MODEL = 64, 50_000
USUAL_COPIES, FEWEST_ROLLOUTS = 8, 20


def rank_device(name: str) -> torch.device:
    device = choose_device(name)
    if device.type == "cuda":
        if launched_ranks():  # other launchers than torchrun may set only RANK
            card = launcher_says("LOCAL_RANK", launcher_says("RANK", 0) % torch.cuda.device_count())
            device = choose_device(f"cuda:{card}")
        torch.cuda.set_device(device)
    return device


def resolve_defaults(config: TrainConfig) -> tuple[TrainConfig, dict[str, str]]:
    """`config` with no null left, so that a resumed run goes on as it began; and the keys that it would ignore."""
    environment, settings = mfrl.envs.resolve(config.env_with_objects())
    # Such an environment's own steps are the work, and the CPU has a process for each core.
    device = rank_device("cpu" if environment.is_pettingzoo and config.device == "auto" else config.device)
    if device.type == "cuda":  # first, since sizes depend on whether Triton works
        environment.check_device(settings, device, at_length=False)
    miniature, agents = environment.miniature(settings, device)
    with closing(miniature):
        trial = try_out(config, miniature)
        config = _suited(config, trial, agents)
        return config, _check(config, trial, agents)


def agreed(config: TrainConfig, communicator: Communicator) -> TrainConfig:
    """Ranks on unlike cards take the sizes and the precision of the least."""
    assert config.worlds and config.batch_size and config.memory_mb
    own = [config.worlds, config.batch_size, config.memory_mb, config.precision == "bfloat16"]
    worlds, batch_size, memory_mb, in_bfloat16 = communicator.least(own)
    sizes = {"worlds": int(worlds), "batch_size": int(batch_size), "memory_mb": memory_mb}
    return config.model_copy(update=sizes | {"precision": "bfloat16" if in_bfloat16 else "float32"})


def _suited(config: TrainConfig, trial: Trial, agents: int) -> TrainConfig:
    device = trial.worlds.device
    on_gpu = device.type == "cuda"

    cores = usable_cores()
    is_one_copy = trial.worlds.is_pettingzoo and config.worlds == 1  # as a simulator may demand
    usual = 1 if on_gpu or is_one_copy or agents > LARGE_WORLD else min(cores, MOST_WORKERS)
    workers = launched_ranks() or config.workers or usual
    if launched_ranks() and config.workers not in (None, workers):
        raise InputError(f"this run has workers={config.workers}, but torchrun started {workers} processes")
    if on_gpu and workers > 1 and not launched_ranks():
        raise InputError(
            f"workers={workers} on GPUs: start them with torchrun --nproc-per-node {workers} -m mfrl train"
        )

    sizes = (for_the_card if on_gpu else for_the_cpu)(config, trial, agents, workers)
    worlds = config.worlds or (
        _copies(config, agents, workers) if trial.worlds.is_pettingzoo else max(round(sizes.agents / agents), 1)
    )
    steps_in_a_batch = max(config.algo.rollout // 8, 2)  # so that few agents still get updates
    batch_size = min(sizes.batch_size, max(steps_in_a_batch * worlds * agents, SMALL_BATCH))
    is_large = len(trial.learners[0].weights.vector) > SMALL_MODEL  # else sparse layers and no casts are faster
    suited = {
        "threads": cores if agents > LARGE_WORLD and workers == 1 else 1,
        "worlds": worlds,
        "batch_size": max(batch_size // 8 * 8, 8),
        "memory_mb": sizes.memory_mb,
        "precision": "bfloat16" if has_fast_bfloat16(device) and (on_gpu or is_large) else "float32",
        "compile": False,
    }
    unset = {key: value for key, value in suited.items() if getattr(config, key) is None}
    return config.model_copy(
        update=unset | {"workers": workers, "device": "cpu" if not on_gpu else config.device.replace("auto", "cuda")}
    )


def _copies(config: TrainConfig, agents: int, workers: int) -> int:
    """Of a PettingZoo environment. With few agents, more of them share the network's fixed cost."""
    affordable = (config.budget.steps or math.inf) / (FEWEST_ROLLOUTS * config.algo.rollout * agents * workers)
    return max(round(min(max(config.sizes["cpu"].agents / agents, USUAL_COPIES), affordable)), 2)  # one per side


def _check(config: TrainConfig, trial: Trial, agents: int) -> dict[str, str]:
    """Refuse a job that would not fit. Returns the keys that it would ignore."""
    assert config.worlds and config.workers and config.memory_mb
    (miniature, observer, learners), algo, slots = trial, config.algo, config.worlds * agents
    device, buffer, by_learner = miniature.device, learners[0].buffer, [learner.unused_keys() for learner in learners]

    if miniature.limit_game:
        _require_exact_exploitability(config, learners[0])

    processes = 1 if device.type == "cuda" else ranks_on_this_machine(config.workers)
    purpose = f"{processes} x {config.worlds:,} worlds of {agents:,} agents"
    require_memory(processes * slots * trial.bytes_per_slot(FEWEST_STEPS), device, purpose)
    steps = min(steps_that_fit(buffer.row_bytes, slots, config.memory_mb), buffer.steps_wanted)
    require_memory(processes * slots * trial.bytes_per_slot(steps), device, f"{steps} steps of {purpose}")

    unused = {key: reason for key, reason in by_learner[0].items() if all(key in each for each in by_learner)}
    if steps < buffer.steps_wanted:
        unused["algo.replay"] = f"memory_mb={config.memory_mb:g} holds only {steps} steps"
    if steps <= algo.rollout:
        unused["algo.rollout"] = f"the learner keeps only {steps} steps, so raise memory_mb or algo.replay"
    unused |= observer.unused_keys() | miniature.unused_keys()
    return unused | unused_self_play_keys(config, config.worlds)


def _require_exact_exploitability(config: TrainConfig, learner: Learner) -> None:
    """The policy must be a function of the present population, which all follow it."""
    faults = {
        "a network with memory, whose policy would have no exact exploitability": learner.model.memory_size,
        f"algo={config.algo.name}, which seeks a team's reward and not an equilibrium": learner.has_teams,
        "opponents or past selves, since the whole population follows one policy": config.pool.past_share,
    }
    for fault in filter(faults.get, faults):
        raise InputError(f"env=game does not take {fault}")
