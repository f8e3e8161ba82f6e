"""One policy for every population: a network pi(a | s, t, z) that sees the population only through its embedding z."""

import math
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor, nn

from mfrl.core.settings import Settings
from mfrl.games import Grid
from mfrl.games.grid import harmonics
from mfrl.models.embeddings import Embedding, Identity, Neural
from mfrl.runs.files import save_tensors
from mfrl.solvers.config import EmbeddingSettings, LearnedSettings, PlainSettings
from mfrl.solvers.horizon.flow import Decide
from mfrl.solvers.master.population_policy import PopulationPolicy
from mfrl.solvers.neural.networks import choose_embedding

MASTER = "master.safetensors"
BARRED_LOGIT = -1e4  # its chance is exactly 0, and 0 times it is no NaN


class Architecture(Settings):
    """All that is needed to build the network again, without the game."""

    shape: tuple[int, ...]
    periodic: bool
    actions: int = Field(ge=1)
    horizon: int = Field(ge=0)
    hidden: int = Field(ge=1)
    embedding: EmbeddingSettings
    populations: tuple[int, ...] = ()  # the axis of several populations, if there is one
    shocks: int = Field(default=0, ge=0)
    has_barred_actions: bool = False


class MasterPolicy(PopulationPolicy):
    """The network that `solver=master` trains. Call it as any `PopulationPolicy`."""

    inputs: Tensor  # (states, harmonics)
    points: Tensor  # (states, point size), as the embedding takes them
    allowed: Tensor | None  # (..., states, actions)

    def __init__(self, architecture: Architecture) -> None:
        states = Grid(architecture.shape, architecture.periodic).points().float()
        sizes = architecture.horizon + 1, len(states), architecture.actions
        super().__init__(*sizes, architecture.populations, architecture.shocks)
        self.architecture, hidden = architecture, architecture.hidden
        self.embedding, points = _embedding(architecture, states)
        self.register_buffer("inputs", harmonics(states, architecture.periodic), persistent=False)
        self.register_buffer("points", points, persistent=False)
        self.of_state = nn.Linear(self.inputs.shape[-1], hidden)
        flags = torch.ones(*architecture.populations, len(states), architecture.actions, dtype=torch.bool)
        self.register_buffer("allowed", flags if architecture.has_barred_actions else None)
        # Each population has its own scale and shift of the first layer, and they depend on every population.
        populations = math.prod(architecture.populations)
        width = populations * 2 * hidden
        self.of_time = nn.Parameter(torch.zeros(architecture.horizon + 1, width))
        self.of_shock = nn.Parameter(torch.zeros(architecture.shocks, width)) if architecture.shocks else None
        self.of_population = nn.Linear(populations * self.embedding.size, width, bias=False)
        self.body = nn.Sequential(nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU())
        self.head = nn.Parameter(torch.zeros(hidden, architecture.actions))  # so the policy starts uniform

    def features(self) -> Tensor:
        """(states, size). A population's embedding is their mean over it."""
        return self.embedding.standardised(self.points)

    def log_policy(self, embedded: Tensor, t: int | Tensor, shock: int | Tensor | None = None) -> Tensor:
        """Embeddings (..., size) at times and shocks (...) -> (..., states, actions). They steer the first layer."""
        populations = self.architecture.populations
        steering = self.of_population(embedded.flatten(-1 - len(populations))) + self.of_time[t]
        if self.of_shock is not None:
            steering = steering + self.of_shock[shock]
        scale, shift = steering.unflatten(-1, (*populations, 1, -1)).chunk(2, dim=-1)
        logits = self.body(torch.addcmul(shift, self.of_state(self.inputs), 1 + scale)) @ self.head
        return (logits if self.allowed is None else logits.where(self.allowed, BARRED_LOGIT)).log_softmax(-1)

    def decisions(self) -> Decide:
        """The embedding's features are worked out once, for all the calls."""
        features = self.features().detach()

        @torch.no_grad()
        def decide(t: int, population: Tensor, shocks: Tensor | None) -> Tensor:
            shocks = None if shocks is None else shocks.to(features.device)
            log_policy = self.log_policy(population.to(features.device, features.dtype) @ features, t, shocks)
            return log_policy.to(population.device, torch.float64).softmax(-1)

        return decide

    def save(self, path: str | Path) -> None:
        """Write a safetensors file that `load` reads."""
        save_tensors(Path(path), self.state_dict(), {"master": self.architecture.model_dump()})


def _embedding(architecture: Architecture, states: Tensor) -> tuple[Embedding, Tensor]:
    settings = architecture.embedding
    if isinstance(settings, LearnedSettings):
        points = harmonics(states, architecture.periodic)
        return Neural(points.shape[-1], settings.size, settings.hidden, settings.layers), points
    if not isinstance(settings, PlainSettings):
        embedding, coordinates = choose_embedding(settings, states.shape[-1], architecture.periodic)
        return embedding, coordinates(states)
    if settings.name == "none":
        return Identity(1), torch.zeros(len(states), 1)
    return Identity(len(states)), torch.eye(len(states))
