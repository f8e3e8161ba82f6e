"""What the learners share: minibatches, gradients averaged over ranks, and a CUDA graph round the loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from mfrl.learners.experience import Experience
from mfrl.models.networks import Network
from mfrl.models.optimiser import Optimiser
from mfrl.training.config import LearnerConfig


class Learner(ABC):
    figure_names: tuple[str, ...]

    def __init__(
        self, network: Network, config: LearnerConfig, experience: Experience, owned: Tensor, batch_size: int
    ) -> None:
        """`owned`, bool (S,), marks the slots that this learner plays and learns from."""
        self.network, self.shared_config, self.experience, self.owned = network, config, experience, owned
        self.optimiser = Optimiser(network, config.learning_rate.start, config.max_grad_norm)
        self.batch = torch.zeros(batch_size, dtype=torch.int64, device=owned.device)
        self.totals = torch.zeros(len(self.figure_names), device=owned.device)
        self.owed = torch.zeros((), dtype=torch.float64)  # updates, of which the fraction carries over
        self.compiled_loss = self.loss
        self._graph: torch.cuda.CUDAGraph | None = None

    @abstractmethod
    def loss(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and the values of `figure_names`. Tensors in, tensors out, so that a graph can hold it."""

    @abstractmethod
    def draw(self, samples: Tensor, count: int, random: torch.Generator) -> Tensor:
        """`count` of `samples` to train on."""

    def compile(self) -> None:
        self.compiled_loss = torch.compile(self.loss, fullgraph=True, dynamic=False)

    def anneal(self, progress: float) -> None:
        self.optimiser.learning_rate = self.shared_config.learning_rate.linear(progress)

    def after_update(self) -> None:  # noqa: B027 (optional)
        pass

    def learn(self, fresh: float, random: torch.Generator, average: Callable[[Tensor], None]) -> dict[str, float]:
        """Train in proportion to the number of `fresh` samples, and return the mean of each figure."""
        self.owed += fresh * self.shared_config.reuse / len(self.batch)
        updates = int(self.owed)
        self.owed -= updates
        if not updates:
            return {}
        samples = self.experience.samples(self.owned)
        drawn = self.draw(samples, updates * len(self.batch), random).view(updates, -1) if len(samples) else None
        self.totals.zero_()
        for update in range(updates):
            if drawn is None:  # this rank has nothing to add, but the others wait for it
                self.optimiser.gradient.zero_()
            else:
                self.batch.copy_(drawn[update])
                self.find_gradient()
            average(self.optimiser.gradient)
            self.optimiser.step()
            self.after_update()
        return dict(zip(self.figure_names, (self.totals / updates).tolist(), strict=True))

    def _gradient(self) -> None:
        loss, figures = self.compiled_loss(self.batch)
        self.optimiser.backward(loss + self.network.mean_field.penalty())
        self.totals += figures

    def find_gradient(self) -> None:
        """Of the loss on `self.batch`."""
        if not self.batch.is_cuda:
            self._gradient()
            return
        if self._graph is None:
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):  # libraries must set up before a capture, on a stream of its own
                self._gradient()
            torch.cuda.current_stream().wait_stream(stream)
            self.totals.zero_()
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._gradient()
        self._graph.replay()

    def state(self) -> dict[str, Tensor]:
        return {**self.optimiser.state(), "owed": self.owed, "temperature": self.network.temperature}
