"""The processes of one run: those that torchrun started, or our own on this machine."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import torch
import torch.distributed as dist
from torch import Tensor

from mfrl.core.errors import InputError, one_line
from mfrl.core.forks import SharedFlag, children, forks_can_learn, in_a_new_thread
from mfrl.core.parts import REGISTRIES, Origin
from mfrl.training import signals

CLOSING_SECONDS = 5  # for the other processes to close their environments


def launched_ranks() -> int:
    """How many ranks torchrun started, or 0."""
    return launcher_says("WORLD_SIZE", 0) if "RANK" in os.environ else 0


def ranks_on_this_machine(ranks: int) -> int:
    return launcher_says("LOCAL_WORLD_SIZE", ranks)


def launcher_says(variable: str, default: int) -> int:
    """One of torchrun's environment variables, of which other launchers set only some."""
    text = os.environ.get(variable, str(default))
    if not text.isdigit():
        raise InputError(f"the environment variable {variable} is {text!r}, but should be a whole number")
    return int(text)


class Communicator:
    """Talks through torch.distributed: gloo for tensors on the CPU, and NCCL for those on a GPU."""

    def __init__(self, rank: int = 0, count: int = 1, interrupted: SharedFlag | None = None) -> None:
        self.rank, self.count, self.leads = rank, count, rank == 0
        self.interrupted = interrupted or SharedFlag()  # a signal waits. Our own processes share the leader's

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

    def __init__(self, rank: int, count: int, pipes: Mapping[int, Connection], interrupted: SharedFlag) -> None:
        super().__init__(rank, count, interrupted)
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
def connected(
    count: int, device: torch.device, parts: Sequence[Origin], follow: Callable[[Communicator], Any]
) -> Iterator[Communicator]:
    """This process's place among `count`. Unless torchrun did, it starts the others, which run `follow`."""
    if count == 1:
        yield Communicator()
    elif launched_ranks():
        try:
            dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        except ValueError as error:
            raise InputError(f"RANK and WORLD_SIZE are set, as by torchrun, but: {error}") from None
        try:
            yield Communicator(dist.get_rank(), count)
        finally:
            dist.destroy_process_group()
    else:
        fork, interrupted = forks_can_learn(), SharedFlag()
        work = partial(_follow, count, interrupted, follow if fork else _packed(parts, follow))
        with children(count - 1, work, fork, CLOSING_SECONDS) as pipes:
            try:
                yield PipedCommunicator(0, count, dict(enumerate(pipes, 1)), interrupted)
            finally:
                interrupted.set()


def _packed(parts: Sequence[Origin], follow: Callable) -> bytes:
    """For a new interpreter, which lacks what a script or a notebook has defined."""
    classes = [REGISTRIES[part.role][part.name] for part in parts if part.role in REGISTRIES]
    try:
        return cloudpickle.dumps((classes, follow))
    except Exception as error:
        raise InputError(f"your code cannot be sent to other workers, so use workers=1: {one_line(error)}") from error


def _follow(count: int, interrupted: SharedFlag, work: Any, index: int, pipe: Connection) -> None:
    for number in signals.NUMBERS:  # the leader answers these for all
        signal.signal(number, signal.SIG_IGN)
    if isinstance(work, bytes):
        classes, work = cloudpickle.loads(work)
        for part in classes:
            part.registry.add(part.registered_name, part)
    try:
        in_a_new_thread(work, PipedCommunicator(index + 1, count, {0: pipe}, interrupted))
    except (ConnectionError, FloatingPointError):
        pass  # the leader meets these too, and reports them
    except InputError as error:
        if not pipe.poll(2):  # if the leader has met it too, it closes the pipe meanwhile, and the error shows once
            sys.exit(f"mfrl: {error}")
