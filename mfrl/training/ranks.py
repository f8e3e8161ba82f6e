"""The processes of one run, on torch.distributed: those that torchrun started, or our own on this machine."""

import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def launched_ranks() -> int:
    """How many ranks torchrun started, or 0."""
    return int(os.environ["WORLD_SIZE"]) if "RANK" in os.environ and "WORLD_SIZE" in os.environ else 0


class Ranks:
    """Tensors on the CPU go through gloo, and those on a GPU through NCCL."""

    def __init__(self, rank: int = 0, count: int = 1) -> None:
        self.rank, self.count, self.leads = rank, count, rank == 0

    def total(self, values: list[float]) -> list[float]:
        if self.count == 1:
            return values
        summed = torch.tensor(values, dtype=torch.float64)
        self._together(dist.all_reduce, summed)
        return summed.tolist()

    def average(self, tensor: Tensor) -> None:
        if self.count > 1:
            self._together(dist.all_reduce, tensor)
            tensor /= self.count

    def gather(self, tensors: dict[str, Tensor]) -> Iterator[tuple[int, dict[str, Tensor]]]:
        """On the leader, each rank's `tensors`, which have the same names and types. On the others, nothing."""
        if not self.leads:
            for tensor in tensors.values():
                self._together(dist.send, torch.tensor([*tensor.shape, 0]), 0)
                self._together(dist.send, tensor.cpu().contiguous(), 0)
            return
        yield 0, tensors
        for rank in range(1, self.count):
            received = {}
            for name, like in tensors.items():
                shape = torch.zeros(like.dim() + 1, dtype=torch.int64)
                self._together(dist.recv, shape, rank)
                received[name] = torch.empty(shape[:-1].tolist(), dtype=like.dtype)
                self._together(dist.recv, received[name], rank)
            yield rank, received

    def _together(self, operation: Callable, *arguments: Any) -> None:
        try:
            operation(*arguments)
        except RuntimeError as error:
            raise ConnectionError(f"rank {self.rank} lost touch with another process of this run") from error


@contextmanager
def joined(count: int, device: torch.device, follow: Callable[[Ranks], Any]) -> Iterator[Ranks]:
    """This process's place among `count`. Unless torchrun did, it starts the others, which run `follow`."""
    if count == 1:
        yield Ranks()
    elif launched_ranks():
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        try:
            yield Ranks(dist.get_rank(), count)
        finally:
            dist.destroy_process_group()
    else:
        # A fork starts at once, where a new interpreter would spend seconds importing torch.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        with tempfile.TemporaryDirectory() as meeting:
            others = [context.Process(target=_follow, args=(meeting, rank, count, follow)) for rank in range(1, count)]
            try:
                for other in others:
                    other.start()
                yield _meet(meeting, 0, count)
            finally:
                for other in multiprocessing.active_children():
                    if other in others:
                        other.kill()
                        other.join()
                if dist.is_initialized():
                    dist.destroy_process_group()


def _meet(meeting: str, rank: int, count: int) -> Ranks:
    if sys.platform != "win32":  # listen on the loopback interface only
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    dist.init_process_group("gloo", store=dist.FileStore(f"{meeting}/store", count), rank=rank, world_size=count)
    return Ranks(rank, count)


def _follow(meeting: str, rank: int, count: int, follow: Callable[[Ranks], Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(ConnectionError, FloatingPointError):  # the leader reports these
        follow(_meet(meeting, rank, count))
