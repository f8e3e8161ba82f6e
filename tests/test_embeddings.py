import math

import pytest
import torch

from mfrl.models.embeddings import CircularMoments, Identity, Moments, Neural, RandomFeatures, effective_rank
from mfrl.models.optimiser import Optimiser


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_identity_of_one_hot_points_is_their_distribution():
    points = torch.eye(3)[[0, 2, 2, 2]]
    assert Identity(3)(points, torch.full((4,), 0.25)).tolist() == [0.25, 0, 0.75]


def test_moments_rise_by_degree():
    assert Moments(2, 6).features(torch.tensor([[-2.0, 3.0]])).tolist() == [[-2, 3, 4, -6, 9, -8]]


def test_circular_moments_are_the_lowest_fourier_modes():
    features = CircularMoments(1, 4).features(torch.tensor([[0.25]]))[0] * math.sqrt(2)
    assert features.tolist() == pytest.approx([0, 1, -1, 0], abs=1e-6)
    modes = CircularMoments(2, 8).frequencies.T[::2] / math.tau
    assert sorted(modes.round().tolist()) == [[0, 1], [1, -1], [1, 0], [1, 1]]


def test_random_features_estimate_the_gaussian_kernel():
    points = torch.rand(10, 2)
    features = RandomFeatures(2, 20_000, bandwidth=0.3).features(points)
    kernel = (-torch.cdist(points, points).square() / (2 * 0.3**2)).exp()
    torch.testing.assert_close(features @ features.T, kernel, atol=0.03, rtol=0)


@pytest.mark.parametrize(
    "build",
    [lambda: Moments(2, 5), lambda: CircularMoments(2, 5), lambda: RandomFeatures(2, 5, 0.2), lambda: Neural(2, 5)],
)
def test_an_embedding_is_linear_in_the_population_and_ignores_order(build):
    embedding, points, weights = build(), torch.rand(12, 2), torch.rand(3, 2, 12).softmax(-1)
    embedded, order = embedding(points, weights), torch.randperm(12)
    assert embedded.shape == (3, 2, 5)
    torch.testing.assert_close(embedding(points[order], weights[..., order]), embedded)
    torch.testing.assert_close(embedding(points, weights.mean(1)), embedded.mean(1))


def test_the_penalty_restores_the_rank_of_a_learned_embedding():
    embedding, points = Neural(2, 6, layers=2), 3 * torch.randn(128, 2)
    optimiser = Optimiser(embedding, 0.02, 1.0)
    assert effective_rank(embedding.features(points)) < 4.5
    for _ in range(150):
        optimiser.backward(embedding.penalty(points))
        optimiser.step()
    assert effective_rank(embedding.features(points)) > 5.9
    torch.testing.assert_close(embedding.features(points).norm(dim=-1), torch.ones(128))


def test_collapse_has_rank_zero_and_penalty_one():
    embedding, same = Neural(2, 4), torch.ones(8, 2)
    assert effective_rank(torch.ones(8, 4)) == 0
    assert embedding.penalty(same).item() == pytest.approx(1)
    assert Moments(2, 4).penalty(same) == 0
