"""Fills in the keys that a config leaves to the machine."""

import os

import joblib
import torch

import mfrl.envs
from mfrl.core.errors import InputError
from mfrl.core.machine import choose_device
from mfrl.envs.worlds import Worlds
from mfrl.training.config import TrainConfig
from mfrl.training.ranks import launched_ranks

MOST_WORKERS = 8  # beyond this, averaging gradients only makes the batch larger
LARGE_WORLD = 50_000  # agents; one process with threads then saves a copy of it per core
SMALL_BATCH = 64
H100_PROCESSORS, AMPLE_GPU_BYTES = 132, 24e9


def rank_device(name: str) -> torch.device:
    device = choose_device(name)
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}") if launched_ranks() else device
        torch.cuda.set_device(device)
    return device


def make_worlds(config: TrainConfig, worlds: int, device: torch.device, seed: int) -> Worlds:
    options = config.env_with_objects()
    name = options.pop("name", "")
    return mfrl.envs.make(options.pop("scenario", name), worlds, device, seed, **options)


def suit(config: TrainConfig) -> TrainConfig:
    """`config` with no null left, so that a resumed run goes on as it began."""
    device = rank_device(config.device)
    on_gpu = device.type == "cuda"
    agents = make_worlds(config, 1, device, 0).alive.shape[1]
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
