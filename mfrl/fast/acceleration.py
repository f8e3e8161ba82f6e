"""Stands in, for a while, for the parts of a model that it recognises. At all other times a model is plain PyTorch.

A layer that has a hook, or is of another type than it was built with, is left alone.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from mfrl.core.parts import is_built_in
from mfrl.core.rows import concatenated
from mfrl.fast.affine import Affine
from mfrl.learners.actor_critic import ActorCriticModel
from mfrl.learners.q import QModel
from mfrl.models.embeddings import Neural
from mfrl.models.mean_fields import TypeEmbedding
from mfrl.models.model import AttackScorer, Model
from mfrl.models.networks import Feedforward, Layers
from mfrl.models.normalisers import Rescale

Cache = dict[nn.Module, Any] | None  # what follows from the weights alone, while those do not change
HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


@contextmanager
def accelerated(models: Iterable[Model], frozen: bool = False) -> Iterator[None]:
    """Within this, `models` give the same numbers, faster. `frozen` promises that their weights will not change."""
    cache: Cache = {} if frozen else None
    replaced = []
    try:
        for model in models:
            for module, method, stand_in in list(_stand_ins(model, cache)):
                vars(module)[method] = stand_in
                replaced.append((module, method))
        yield
    finally:
        for module, method in replaced:
            del vars(module)[method]


def _stand_ins(model: Any, cache: Cache) -> Iterator[tuple[nn.Module, str, Callable]]:
    if first := _reader_of_bytes(model):
        readers = [model.observations, model.mean_field, model.network, first, *first]
        yield model, "_observe", partial(_as_stored, model, readers)
    for layers in filter(_is_dense, model.modules()):
        yield layers, "forward", partial(_dense, layers, model.observations if layers is first else None, cache)
    if cache is not None and _keeps(model.scorer, AttackScorer, "table"):
        yield model.scorer, "table", partial(_cached, cache, model.scorer, model.scorer.table)
    for each in model.mean_field.modules() if cache is not None else ():
        if type(each) is TypeEmbedding and _keeps(each.embedding, Neural, "features"):
            yield each.embedding, "features", partial(_features, each, cache)
    if _keeps(model, QModel, "_duel") and _is_linear(model.duel):
        yield model, "_duel", partial(_duel, model, cache)
    if _keeps(model, ActorCriticModel, "_heads") and _is_linear(model.actor) and _is_linear(model.duel):
        yield model, "_heads", partial(_heads, model, cache)


def _keeps(module: nn.Module, kind: type, method: str) -> bool:
    """Whether it still has that method of `kind`."""
    return getattr(getattr(module, method, None), "__func__", None) is getattr(kind, method)


def _is_linear(layer: Any) -> bool:
    return type(layer) is nn.Linear and _keeps(layer, nn.Linear, "forward") and layer.bias is not None


def _is_dense(layers: Any) -> bool:
    if type(layers) is not Layers or not _keeps(layers, Layers, "forward") or len(layers) % 2:
        return False
    children = [*layers]
    is_rectifier = (type(each) is nn.ReLU and _keeps(each, nn.ReLU, "forward") for each in children[1::2])
    return bool(children) and all(map(_is_linear, children[::2])) and all(is_rectifier)


def _reader_of_bytes(model: Model) -> Layers | None:
    """The layers that can take the observation as it is stored, since nothing else reads it."""
    network, parts = model.network, (model, model.mean_field, model.network, model.observations)
    if not all(is_built_in(type(each)) and "forward" not in vars(each) for each in parts):
        return None
    if type(model.observations) is not Rescale or type(network) is not Feedforward or network.image:
        return None
    first = network.features or network.trunk
    return first if _is_dense(first) else None


def _is_hooked(modules: Iterable[nn.Module]) -> bool:
    """Asked at each call, since a loss may hang a hook for a moment."""
    everywhere = torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks
    return bool(everywhere) or any(vars(module)[hooks] for module in modules for hooks in HOOKS)


def _cached[Result](cache: Cache, module: nn.Module, build: Callable[[], Result]) -> Result:
    if cache is None:
        return build()
    if module not in cache:
        cache[module] = build()
    return cache[module]


def _as_stored(model: Model, readers: Sequence[nn.Module], observation: Tensor) -> Tensor:
    is_left = observation.dtype == torch.int8 and not _is_hooked(readers)
    return observation if is_left else Model._observe(model, observation)


def _dense(layers: Layers, rescale: Rescale | None, cache: Cache, *parts: Tensor) -> Tensor:
    """If the first of `parts` is still in bytes, `rescale` is done to the weights that read it."""
    if _is_hooked(layers):
        return Layers.forward(layers, *parts)
    is_stored = rescale is not None and parts[0].dtype == torch.int8

    def affines() -> list[Affine]:
        linear: list[Any] = [*layers][::2]
        weights = [layer.weight for layer in linear]
        if rescale is not None and is_stored and rescale.factor != 1:
            factors = weights[0].new_ones(linear[0].in_features)
            factors[: parts[0].shape[-1]].fill_(rescale.factor)
            weights[0] = weights[0] * factors
        return [Affine(weight, layer.bias, rectify=True) for weight, layer in zip(weights, linear, strict=True)]

    for affine in _cached(cache, layers[0] if is_stored else layers, affines):
        parts = (affine(*parts),)
    return parts[0]


def _features(types: TypeEmbedding, cache: Cache, points: Tensor) -> Tensor:
    """Those of the types of neighbour are the same in every wave."""
    build = partial(Neural.features, types.embedding, points)
    return _cached(cache, types, build) if points is types.types and not _is_hooked(types.modules()) else build()


def _duel(model: QModel, cache: Cache, hidden: Tensor) -> Tensor:
    """The duel is linear, so it is done to the weights."""
    if _is_hooked([model.duel]):
        return QModel._duel(model, hidden)
    head = _cached(cache, model, lambda: Affine(model.as_q(model.duel.weight.T).T, model.as_q(model.duel.bias)))
    return head(hidden)


def _heads(model: ActorCriticModel, cache: Cache, for_actor: Tensor, for_critic: Tensor) -> Sequence[Tensor]:
    """As one product, if both read the same."""
    heads = model.actor, model.duel
    if _is_hooked(heads):
        return ActorCriticModel._heads(model, for_actor, for_critic)

    def affine(*own: nn.Linear) -> Affine:
        return Affine(concatenated([each.weight for each in own], 0), concatenated([each.bias for each in own], 0))

    if for_actor is for_critic:
        both = _cached(cache, model, partial(affine, *heads))(for_actor)
        return both.split_with_sizes([head.out_features for head in heads], -1)
    return [
        _cached(cache, head, partial(affine, head))(x) for head, x in zip(heads, (for_actor, for_critic), strict=True)
    ]
