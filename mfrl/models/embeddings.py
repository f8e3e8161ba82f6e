"""Mean embeddings: a population of points, summed up as the weighted mean of their features."""

import itertools
import math

import torch
from torch import Tensor, nn

Z_GAIN = 6.0  # a spread-out population has a short embedding, which would otherwise be learned from slowly


class Embedding(nn.Module):
    """Subclasses give `features`. No method syncs with the host, so all of them can run in a CUDA graph."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def features(self, points: Tensor) -> Tensor:
        """(n, point_size) -> (n, size)."""
        raise NotImplementedError

    def standardised(self, points: Tensor) -> Tensor:
        """The features of all a game's states, each with mean 0 and the same spread, as a policy should read them."""
        features = self.features(points)
        features = features - features.mean(0)
        return Z_GAIN * features / (self.size * features.square().mean(0) + 1e-6).sqrt()

    def forward(self, points: Tensor, weights: Tensor) -> Tensor:
        """Embed populations that put `weights` (..., n) on `points` (n, point_size), as (..., size)."""
        return weights @ self.features(points)

    def penalty(self, points: Tensor) -> Tensor:
        """A scalar to add to the loss that trains the embedding; zero if nothing is learned."""
        return points.new_zeros(())


class Identity(Embedding):
    """The points are their own features. One-hot points give back the distribution itself."""

    def features(self, points: Tensor) -> Tensor:
        return points


class Moments(Embedding):
    """The first `size` monomials by degree. On a line, two of them hold the mean and the variance."""

    powers: Tensor

    def __init__(self, point_size: int, size: int) -> None:
        super().__init__(size)
        axes = range(point_size)
        monomials = (
            factors
            for degree in itertools.count(1)
            for factors in itertools.combinations_with_replacement(axes, degree)
        )
        powers = [[factors.count(axis) for axis in axes] for factors in itertools.islice(monomials, size)]
        self.register_buffer("powers", torch.tensor(powers, dtype=torch.float32))

    def features(self, points: Tensor) -> Tensor:
        return (points[:, None] ** self.powers).prod(-1)


class _Waves(Embedding):
    """A cosine and a sine for each of `frequencies` (ceil(size / 2), point_size), scaled to unit norm."""

    frequencies: Tensor
    phases: Tensor

    def __init__(self, frequencies: Tensor, size: int) -> None:
        super().__init__(size)
        self.register_buffer("frequencies", frequencies.repeat_interleave(2, dim=0)[:size].T.contiguous())
        self.register_buffer("phases", torch.arange(size) % 2 * (-math.pi / 2))

    def features(self, points: Tensor) -> Tensor:
        return torch.addmm(self.phases, points, self.frequencies).cos() * math.sqrt(2 / self.size)


class CircularMoments(_Waves):
    """The lowest Fourier modes of a population whose coordinates have period 1."""

    def __init__(self, point_size: int, size: int) -> None:
        count = math.ceil(size / 2)
        # A ball holds the lowest modes; this cube is wide enough to hold that ball.
        reach = math.ceil(math.sqrt(point_size) * ((2 * count + 1) ** (1 / point_size) - 1) / 2)
        modes = itertools.product(range(-reach, reach + 1), repeat=point_size)
        one_of_each_sign = [mode for mode in modes if mode > (0,) * point_size]
        lowest = sorted(one_of_each_sign, key=lambda mode: math.hypot(*mode))[:count]
        super().__init__(2 * math.pi * torch.tensor(lowest, dtype=torch.float32), size)


class RandomFeatures(_Waves):
    """Random Fourier features: their inner product estimates `exp(-|x - y| ** 2 / (2 * bandwidth ** 2))`."""

    def __init__(self, point_size: int, size: int, bandwidth: float) -> None:
        super().__init__(torch.randn(math.ceil(size / 2), point_size) / bandwidth, size)


class Neural(Embedding):
    """Learned features of unit norm, as the paper's bounded kernel asks."""

    def __init__(self, point_size: int, size: int, hidden: int = 32, layers: int = 1) -> None:
        super().__init__(size)
        inputs = [point_size, *[hidden] * (layers - 1)]
        body = [module for width in inputs for module in (nn.Linear(width, hidden), nn.SiLU())]
        self.encoder = nn.Sequential(*body, nn.Linear(hidden, size))

    def features(self, points: Tensor) -> Tensor:
        return nn.functional.normalize(self.encoder(points), dim=-1, eps=1e-6)

    def penalty(self, points: Tensor) -> Tensor:
        """Zero when the features vary equally in every direction, and 1 when they have collapsed to a constant."""
        covariance = _covariance(self.features(points).float())
        isotropic = torch.eye(self.size, device=points.device) / self.size
        return self.size * (covariance - isotropic).square().sum()


def effective_rank(features: Tensor) -> float:
    """How many directions `features` (n, size) vary in: the exponential of the entropy of their spectrum."""
    spread = torch.linalg.eigvalsh(_covariance(features.detach().double())).clamp(min=0).sqrt()
    return float(torch.special.entr(spread / spread.sum()).sum().exp()) if spread.sum() > 1e-9 else 0.0


def _covariance(features: Tensor) -> Tensor:
    centred = features - features.mean(0)
    return centred.T @ centred / len(features)
