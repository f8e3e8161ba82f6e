"""The devices and the memory that this process may use."""

import ctypes
import platform
from collections.abc import Iterator
from pathlib import Path

import psutil
import torch

from mfrl.core.errors import InputError

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which is blank in version 2: the files of the limit and the use, and the cache that can be dropped.
CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def choose_device(name: str | torch.device) -> torch.device:
    """Turn `auto`, `cpu`, `cuda` or `cuda:N` into a device that exists."""
    kind, _, index = str(name).partition(":")
    if kind not in ("auto", "cpu", "cuda") or (index and not (kind == "cuda" and index.isdigit())):
        raise InputError(f"device={name}: it should be auto, cpu, cuda or cuda:N")
    if kind == "cpu" or (kind == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"device={name}, but PyTorch finds {torch.cuda.device_count() or 'no'} GPU; use device=cpu")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def reuse_freed_memory() -> None:
    """By default glibc hands each step's large tensors back to the system, and faults them in again at the next."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**28)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def require_memory(needed: float, device: torch.device, purpose: str) -> None:
    """Refuse at once if `needed` bytes are not free on `device`."""
    if needed < 1e7:  # not worth the time that asking takes
        return
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + cached
    else:
        free = min([psutil.virtual_memory().available, *_room_in_cgroups()])
    if needed > free:
        raise InputError(
            f"{purpose}: {needed / 1e9:,.1f} GB of memory needed, but {device} has {free / 1e9:,.1f} GB free"
        )


def _room_in_cgroups() -> Iterator[int]:
    """The bytes left under each limit that a container or Slurm has set, on this process's group or one above it."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller not in CGROUP_FILES:
            continue
        limit_file, use_file, droppable = CGROUP_FILES[controller]
        for level in (Path(group), *Path(group).parents):
            folder = CGROUP_ROOT / controller / level.relative_to("/")
            if (folder / limit_file).exists() and (limit := (folder / limit_file).read_text().strip()).isdigit():
                statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield int(limit) - int((folder / use_file).read_text()) + int(statistics.get(droppable, 0))
