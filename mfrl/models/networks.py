"""From an observation and a mean field to the features that a learner's heads read. B is the number of rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from mfrl.core.errors import InputError
from mfrl.core.parts import Part, Registry, register
from mfrl.core.rows import concatenated
from mfrl.core.settings import Settings as BaseSettings
from mfrl.envs.observers import Spec

NETWORKS: Registry["Network"] = Registry("network", "network.kind", "mfrl.models.format1")
LARGEST_MAP = 16  # pixels a side that dense layers take directly
Widths = list[Annotated[int, Field(ge=1, le=16384)]]


class Network(Part, nn.Module, ABC):
    """Turns an observation and a mean field into the features that a learner's heads read. Set `size` to their width.

    To remember, set `memory_size`. `forward` then also takes the memory (B, memory_size), and returns a pair: the
    features, and the memory for the next step.
    """

    registry = NETWORKS
    size: int
    memory_size = 0

    class Settings(BaseSettings):
        kind: str
        field_hidden: Widths  # `Model` puts these three round any network
        memory: int = Field(ge=0, le=16384)
        critic_hidden: Widths

    def __init__(self, settings: Any, spec: Spec, field_size: int) -> None:
        super().__init__()
        self.settings, self.spec = settings, spec

    @abstractmethod
    def forward(self, observation: Tensor, field: Tensor) -> Tensor:
        """(B, spec.features) and (B, field_size) -> (B, size). With no mean field, `field_size` is 0."""

    def unused_keys(self) -> dict[str, str]:
        return {}


class Layers(nn.Sequential):
    """Linear layers of these `widths`, each followed by a ReLU. With none, it passes its input on."""

    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        sizes = [inputs, *widths]
        super().__init__(*(part for pair in pairwise(sizes) for part in _rectified(nn.Linear(*pair))))
        self.size = sizes[-1]

    def forward(self, *parts: Tensor) -> Tensor:
        """The `parts` of the input stand side by side."""
        return super().forward(concatenated(parts))


def _rectified(layer: Any) -> list[nn.Module]:
    nn.init.kaiming_normal_(layer.weight)
    nn.init.zeros_(layer.bias)
    return [layer, nn.ReLU()]


@register("feedforward")
class Feedforward(Network):
    """Dense layers, behind an encoder for each kind of input. An image's encoder may start with convolutions."""

    pads = True  # an image, so that strides leave no pixel out

    class Settings(Network.Settings):
        hidden: Widths
        convolutions: list[tuple[PositiveInt, PositiveInt, PositiveInt]] | Literal["auto"]
        image_hidden: Widths
        feature_hidden: Widths

    def __init__(self, settings: Settings, spec: Spec, field_size: int) -> None:
        super().__init__(settings, spec, field_size)
        if settings.convolutions not in ([], "auto") and not spec.image:
            raise InputError("network.convolutions need an image to work on; in battle, set env.view=magent2")
        self.image = ImageEncoder(spec.image, settings, self.pads) if spec.image else None
        self.pixels = prod(spec.image) if spec.image else 0
        self.features = Layers(spec.features - self.pixels, settings.feature_hidden * (spec.features > self.pixels))
        width = (self.image.dense.size if self.image else 0) + self.features.size + field_size
        self.trunk = Layers(width, settings.hidden)
        self.size = self.trunk.size

    def forward(self, observation: Tensor, field: Tensor) -> Tensor:
        rest = observation[:, self.pixels :] if self.image else observation
        parts = [self.features(rest) if self.features else rest]
        if self.image:
            parts.append(self.image(observation[:, : self.pixels]))
        return self.trunk(*parts, field) if field.shape[1] else self.trunk(*parts)

    def unused_keys(self) -> dict[str, str]:
        if not self.image:
            return dict.fromkeys(("network.image_hidden", "network.convolutions"), "the observation has no image")
        return {} if self.spec.features > self.pixels else {"network.feature_hidden": "the observation is all image"}


@register("steered")
class Steered(Network):
    """Dense layers. The mean field scales and shifts the first, so that what a state means can depend on the crowd."""

    class Settings(Network.Settings):
        hidden: Widths = Field(min_length=1)

    def __init__(self, settings: Settings, spec: Spec, field_size: int) -> None:
        super().__init__(settings, spec, field_size)
        first, *later = settings.hidden
        self.first = nn.Linear(spec.features, first)
        self.steering = nn.Linear(field_size, 2 * first, bias=False) if field_size else None
        self.trunk = Layers(first, later)
        self.size = self.trunk.size

    def forward(self, observation: Tensor, field: Tensor) -> Tensor:
        hidden = self.first(observation)
        if self.steering:
            scale, shift = self.steering(field).chunk(2, 1)
            hidden = torch.addcmul(hidden + shift, hidden, scale)
        return self.trunk(nn.functional.silu(hidden))


class ImageEncoder(nn.Module):
    def __init__(self, shape: tuple[int, int, int], settings: Feedforward.Settings, pad: bool) -> None:
        super().__init__()
        self.shape, self.convolutions = shape, nn.Sequential()
        height, width, channels = shape
        layers = _halvings(height, width, pad) if settings.convolutions == "auto" else settings.convolutions
        for outputs, kernel, stride in layers:
            below, beside = ((kernel - side) % stride * pad for side in (height, width))
            if below or beside:  # or the last window would stop short of the edge
                self.convolutions.append(nn.ZeroPad2d((0, beside, 0, below)))
                height, width = height + below, width + beside
            self.convolutions.extend(_rectified(nn.Conv2d(channels, outputs, kernel, stride)))
            height, width, channels = (height - kernel) // stride + 1, (width - kernel) // stride + 1, outputs
            if min(height, width) < 1:
                raise InputError(f"network.convolutions leave nothing of an image of {shape[0]} x {shape[1]}")
        self.dense = Layers(height * width * channels, settings.image_hidden)

    def forward(self, pixels: Tensor) -> Tensor:
        maps = self.convolutions(pixels.unflatten(1, self.shape).permute(0, 3, 1, 2))
        return self.dense(maps.permute(0, 2, 3, 1).flatten(1))


def _halvings(height: int, width: int, pad: bool) -> list[tuple[int, int, int]]:
    """No convolution on a small image, and else as many as halve it to less than that."""
    layers: list[tuple[int, int, int]] = []
    while max(height, width) > (LARGEST_MAP // 2 if layers else LARGEST_MAP) and min(height, width) >= 3:
        layers.append((32 if layers else 16, 3, 2))
        height, width = (height - 1 + pad) // 2, (width - 1 + pad) // 2
    return layers
