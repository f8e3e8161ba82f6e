"""From a count of neighbours to a network's input: their mean action, or a learned mean embedding."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mfrl.models.embeddings import Embedding, Identity, Neural
from mfrl.training.config import MeanFieldConfig


class Population(nn.Module):
    """The mean, over one population of neighbours, of each one's features."""

    types: Tensor

    def __init__(self, types: Tensor, embedding: Embedding) -> None:
        super().__init__()
        self.register_buffer("types", types, persistent=False)
        self.embedding = embedding

    def forward(self, counts: Tensor) -> Tensor:
        """(B, types) -> (B, size), zero for an agent with no neighbours."""
        counts = counts.float()
        # The encoder runs once per type, not once per neighbour.
        return self.embedding(self.types, counts) / counts.sum(1, keepdim=True).clamp(min=1)


class MeanField(nn.Module):
    def __init__(self, neighbour_types: Sequence[Tensor], config: MeanFieldConfig) -> None:
        super().__init__()
        self.rank_penalty = config.rank_penalty if config.kind == "learned" else 0
        embeddings = [
            Neural(types.shape[1], config.size) if config.kind == "learned" else Identity(types.shape[1])
            for types in neighbour_types
        ]
        self._populations = list(map(Population, neighbour_types, embeddings))
        self.populations = nn.ModuleList(self._populations)
        self.widths = [len(types) for types in neighbour_types]
        self.size = sum(embedding.size for embedding in embeddings)

    def forward(self, census: Tensor) -> Tensor:
        """(B, types) -> (B, size): each population's mean, side by side."""
        means = [mean(counts) for mean, counts in zip(self._populations, census.split(self.widths, 1), strict=True)]
        return torch.cat(means, 1) if len(means) > 1 else means[0]

    def penalty(self) -> Tensor | float:
        """Keeps a learned embedding from collapsing."""
        if not self.rank_penalty:
            return 0.0
        return self.rank_penalty * sum(each.embedding.penalty(each.types) for each in self._populations)
