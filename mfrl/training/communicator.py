"""The processes of one run: those that torchrun started, or our own on this machine."""

import multiprocessing
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.forks import START_METHOD, in_a_new_thread
from mfrl.core.parts import import_plugins
from mfrl.training import signals


def launched_ranks() -> int:
    """How many ranks torchrun started, or 0."""
    return int(os.environ["WORLD_SIZE"]) if "RANK" in os.environ and "WORLD_SIZE" in os.environ else 0


class Communicator:
    """Talks through torch.distributed: gloo for tensors on the CPU, and NCCL for those on a GPU."""

    def __init__(self, rank: int = 0, count: int = 1) -> None:
        self.rank, self.count, self.leads = rank, count, rank == 0

    def total(self, values: list[float]) -> list[float]:
        if self.count == 1:
            return values
        summed = torch.tensor(values, dtype=torch.float64)
        with self._in_touch():
            self._sum(summed)
        return summed.tolist()

    def least(self, values: list[float]) -> list[float]:
        table = self.total([each * (rank == self.rank) for rank in range(self.count) for each in values])
        return [min(table[index :: len(values)]) for index in range(len(values))]

    def average(self, tensor: Tensor) -> None:
        if self.count > 1:
            with self._in_touch():
                self._sum(tensor)
            tensor /= self.count

    def gather(self, tensors: dict[str, Tensor]) -> list[dict[str, Tensor]]:
        """On the leader, each rank's `tensors`, which have the same names and types. On the others, nothing."""
        with self._in_touch():
            if self.leads:
                others = range(1, self.count)
                return [
                    tensors,
                    *({name: self._fetch(like, rank) for name, like in tensors.items()} for rank in others),
                ]
            for tensor in tensors.values():
                self._send(torch.tensor([*tensor.shape, 0]), 0)
                if tensor.numel():
                    self._send(tensor.cpu().contiguous(), 0)
        return []

    def _fetch(self, like: Tensor, rank: int) -> Tensor:
        shape = torch.zeros(like.dim() + 1, dtype=torch.int64)
        self._receive(shape, rank)
        tensor = torch.empty(shape[:-1].tolist(), dtype=like.dtype)
        if tensor.numel():
            self._receive(tensor, rank)
        return tensor

    def _sum(self, tensor: Tensor) -> None:
        dist.all_reduce(tensor)

    def _send(self, tensor: Tensor, rank: int) -> None:
        dist.send(tensor, rank)

    def _receive(self, tensor: Tensor, rank: int) -> None:
        dist.recv(tensor, rank)

    @contextmanager
    def _in_touch(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, EOFError, OSError) as error:
            raise ConnectionError(f"rank {self.rank} lost touch with another process of this run") from error


class PipedCommunicator(Communicator):
    """Talks through pipes. When every core is busy, gloo's own threads wait milliseconds for a turn in each sum."""

    def __init__(self, rank: int, count: int, pipes: Mapping[int, Connection]) -> None:
        super().__init__(rank, count)
        self.pipes = pipes

    def _sum(self, tensor: Tensor) -> None:
        if not self.leads:
            self._send(tensor, 0)
            self._receive(tensor, 0)
            return
        theirs = torch.empty_like(tensor)
        for rank in self.pipes:
            self._receive(theirs, rank)
            tensor += theirs
        for rank in self.pipes:
            self._send(tensor, rank)

    def _send(self, tensor: Tensor, rank: int) -> None:
        self.pipes[rank].send_bytes(tensor.view(-1).numpy().data)

    def _receive(self, tensor: Tensor, rank: int) -> None:
        self.pipes[rank].recv_bytes_into(tensor.view(-1).numpy())


@contextmanager
def joined(
    count: int, device: torch.device, plugins: list[str], follow: Callable[[Communicator], Any]
) -> Iterator[Communicator]:
    """This process's place among `count`. Unless torchrun did, it starts the others, which run `follow`."""
    if count > 1 and launched_ranks():
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        try:
            yield Communicator(dist.get_rank(), count)
        finally:
            dist.destroy_process_group()
        return
    context: Any = multiprocessing.get_context(START_METHOD)
    # A new interpreter can read the work only once it has the plugins.
    work = pickle.dumps(follow) if START_METHOD == "spawn" and count > 1 else follow
    pipes: dict[int, Connection] = {}
    others = []
    try:
        for rank in range(1, count):
            pipes[rank], far_end = context.Pipe()
            other = context.Process(
                target=_follow, args=(PipedCommunicator(rank, count, {0: far_end}), pipes, plugins, work)
            )
            other.start()
            others.append(other)
            far_end.close()
        yield PipedCommunicator(0, count, pipes)
    finally:
        for other in others:
            other.kill()
            other.join()


def _follow(communicator: Communicator, leaders_pipes: Mapping[int, Connection], plugins: list[str], work: Any) -> None:
    for pipe in leaders_pipes.values():  # or the leader's death would go unnoticed
        pipe.close()
    for number in signals.NUMBERS:  # the leader answers these for all
        signal.signal(number, signal.SIG_IGN)
    try:
        import_plugins(plugins)
        in_a_new_thread(pickle.loads(work) if isinstance(work, bytes) else work, communicator)
    except (ConnectionError, FloatingPointError):
        pass  # the leader meets these too, and reports them
    except InputError as error:
        time.sleep(2)  # if the leader has met it too, it ends this process meanwhile, and the error shows once
        sys.exit(f"mfrl: {error}")
