"""From an agent's neighbours to what its network is told of them. Shapes: B rows, A actions."""

from abc import ABC, abstractmethod
from typing import Any, Literal, NamedTuple

import pydantic
import torch
from torch import Tensor, nn

from mfrl.core.parts import Part, Registry, register
from mfrl.core.rows import concatenated
from mfrl.core.settings import Settings as BaseSettings
from mfrl.core.settings import parse
from mfrl.envs.observers import Neighbourhood, Spec
from mfrl.models.embeddings import Z_GAIN, Neural

MEAN_FIELDS: Registry["MeanField"] = Registry("mean field", "algo.mean_field.kind")


class Field(NamedTuple):
    """What a mean field may return in place of a vector.

    `vector` is (B, size), for the network. `scores` is (B, A), and is added to each action's Q or logit. `promised` is
    (B, spec.targets): the hits that allies have chosen on each attack's target, which the scorer of attacks reads.
    """

    vector: Tensor
    scores: Tensor | None = None
    promised: Tensor | None = None


class MeanField(Part, nn.Module, ABC):
    """Sums up an agent's neighbours in a vector whose width, `size`, does not depend on how many they are."""

    registry = MEAN_FIELDS
    size: int  # of the vector
    is_for_actor = True  # unless `algo.field_in_actor` says otherwise. The critic always sees it

    class Settings(BaseSettings):
        kind: str

    def __init__(self, settings: Any, spec: Spec) -> None:
        super().__init__()
        self.settings, self.spec = settings, spec

    @classmethod
    def neighbourhood(cls, settings: Any) -> Neighbourhood | None:
        """What to ask of the observer. By default, counts of the last actions."""
        return Neighbourhood()

    @abstractmethod
    def forward(self, observation: Tensor, neighbours: Tensor) -> Tensor | Field:
        """`observation` is (B, features), and `neighbours` is in the form that `neighbourhood` asked for."""

    def penalty(self) -> Tensor | float:
        """Added to the learner's loss."""
        return 0.0


def _asking(settings: BaseSettings, **fixed: Any) -> Neighbourhood:
    return parse(
        Neighbourhood, settings.model_dump(include=set(Neighbourhood.model_fields)) | fixed, "algo.mean_field."
    )


@register("none")
class NoField(MeanField):
    size = 0

    @classmethod
    def neighbourhood(cls, settings: Any) -> None:
        return None

    def forward(self, observation: Tensor, neighbours: Tensor) -> Tensor:
        return neighbours


class Counted(MeanField):
    """A field of counts by type, with a block of types for each population of neighbours."""

    def __init__(self, settings: Any, spec: Spec) -> None:
        super().__init__(settings, spec)
        self.widths = [len(types) for types in spec.neighbour_types]
        self.size = sum(self.widths)

    def shares(self, counts: Tensor) -> list[Tensor]:
        """Zero where there are no neighbours."""
        populations = counts.split(self.widths, 1) if len(self.widths) > 1 else [counts]
        if self.spec.layout:
            return list(populations)
        return [own / own.sum(1, keepdim=True).clamp(min=1) for own in populations]


@register("action")
class MeanAction(Counted):
    """Yang et al.'s: the mean of the neighbours' last actions, one-hot."""

    is_for_actor = False

    class Settings(MeanField.Settings):
        over: Literal["neighbours", "army"]
        radius: float
        iterations: int

    @classmethod
    def neighbourhood(cls, settings: Any) -> Neighbourhood:
        return _asking(settings)

    def forward(self, observation: Tensor, neighbours: Tensor) -> Tensor:
        return concatenated(self.shares(neighbours))


class TypeEmbedding(nn.Module):
    """Learned features for each type of neighbour. The encoder runs once per type, not once per neighbour."""

    types: Tensor

    def __init__(self, types: Tensor, size: int) -> None:
        super().__init__()
        self.register_buffer("types", types, persistent=False)
        self.embedding = Neural(types.shape[1], size)

    def forward(self, weights: Tensor) -> Tensor:
        """(B, types) -> (B, size)."""
        return self.embedding(self.types, weights)


class EmbeddingSettings(BaseSettings):
    size: int = pydantic.Field(ge=2, le=1024)
    rank_penalty: pydantic.NonNegativeFloat


class Embeddings(nn.ModuleList):
    def __init__(self, settings: EmbeddingSettings, spec: Spec) -> None:
        super().__init__(TypeEmbedding(types, settings.size) for types in spec.neighbour_types)
        self.rank_penalty, self.size = settings.rank_penalty, settings.size * len(self)

    def forward(self, weights: list[Tensor]) -> Tensor:
        return concatenated([population(own) for population, own in zip(self, weights, strict=True)])

    def penalty(self) -> Tensor | float:
        """Keeps the embeddings from collapsing."""
        populations: Any = self
        return self.rank_penalty and self.rank_penalty * sum(each.embedding.penalty(each.types) for each in populations)


@register("learned")
class LearnedEmbedding(Counted):
    """Xie et al.'s: the mean of learned features, here of each neighbour's direction, health and last action."""

    class Settings(EmbeddingSettings, MeanAction.Settings):
        pass

    def __init__(self, settings: Any, spec: Spec) -> None:
        super().__init__(settings, spec)
        self.populations = Embeddings(settings, spec)
        self.size = self.populations.size

    @classmethod
    def neighbourhood(cls, settings: Any) -> Neighbourhood:
        return _asking(settings, detailed=True)

    def forward(self, observation: Tensor, neighbours: Tensor) -> Tensor:
        return self.populations(self.shares(neighbours))

    def penalty(self) -> Tensor | float:
        return self.populations.penalty()


@register("shares")
class Shares(Counted):
    """In a mean-field game, the share of each population in each state, less the share that an even spread gives."""

    @classmethod
    def neighbourhood(cls, settings: Any) -> Neighbourhood:
        return Neighbourhood(over="army")

    def forward(self, observation: Tensor, neighbours: Tensor) -> Tensor:
        return concatenated([Z_GAIN * (own - 1 / own.shape[1]) for own in self.shares(neighbours)])


@register("learned_shares")
class LearnedShares(Shares):
    """Xie et al.'s mean embedding of each population's states, as `solver=master` learns it."""

    class Settings(MeanField.Settings):
        size: int = pydantic.Field(ge=2, le=1024)

    def __init__(self, settings: Any, spec: Spec) -> None:
        super().__init__(settings, spec)
        self.populations: Any = nn.ModuleList(TypeEmbedding(types, settings.size) for types in spec.neighbour_types)
        self.size = settings.size * len(self.populations)

    def forward(self, observation: Tensor, neighbours: Tensor) -> Tensor:
        pairs = zip(self.shares(neighbours), self.populations, strict=True)
        return concatenated([shares @ each.embedding.standardised(each.types) for shares, each in pairs])


@register("intention")
class Intention(Counted):
    """What earlier waves have chosen in this step, and how far the waves have come.

    Where actions aim at cells, it is the raw claims on the cell of each of the agent's own. Elsewhere it is a mean.
    """

    units: Tensor

    class Settings(MeanField.Settings):
        waves: int = pydantic.Field(ge=2)

    def __init__(self, settings: Any, spec: Spec) -> None:
        super().__init__(settings, spec)
        self.register_buffer("units", torch.tensor([1.0] * self.size + [1 / settings.waves]), persistent=False)
        self.size += 1

    @classmethod
    def neighbourhood(cls, settings: Any) -> Neighbourhood:
        return _asking(settings, form="intentions")

    def embed(self, neighbours: Tensor) -> Tensor:
        return neighbours if self.spec.aimed else torch.cat([*self.shares(neighbours[:, :-1]), neighbours[:, -1:]], 1)

    def forward(self, observation: Tensor, neighbours: Tensor) -> Field:
        promised = neighbours[:, -1 - self.spec.targets : -1] if self.spec.targets else None
        return Field(self.embed(neighbours * self.units), promised=promised)


@register("learned_intention")
class LearnedIntention(Intention):
    """The same claims, through learned features of where each one lies."""

    class Settings(EmbeddingSettings, Intention.Settings):
        pass

    def __init__(self, settings: Any, spec: Spec) -> None:
        super().__init__(settings, spec)
        self.populations = Embeddings(settings, spec)
        self.size = self.populations.size + 1

    def embed(self, neighbours: Tensor) -> Tensor:
        counts, wave = neighbours[:, :-1], neighbours[:, -1:]
        embedded = self.populations([counts] if self.spec.aimed else self.shares(counts))
        return torch.cat([embedded, wave.to(embedded.dtype)], 1)

    def penalty(self) -> Tensor | float:
        return self.populations.penalty()
