"""The recent steps of every slot: the replay buffer of one learner, and the rollout of the other."""

import torch
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.machine import require_memory
from mfrl.envs.worlds import Outcome
from mfrl.models.networks import Estimates, Inputs

FEWEST_STEPS = 2


class Experience:
    """A ring of steps. Each field is (steps, S, ...), and a sample is an index into the first two axes, flat.

    An observation is stored once: a sample's next one is in the same slot of the next step.
    So the newest step is never a sample.
    """

    def __init__(self, example: Inputs, steps: int, memory_mb: float, on_policy: bool) -> None:
        self.slots, actions = example.allowed.shape
        device = example.allowed.device
        layout = {name: (part.dtype, part.shape[1:]) for name, part in example._asdict().items()}
        scalars = {"choice": torch.int64, "reward": torch.float32, "terminated": torch.bool, "acted": torch.bool}
        if on_policy:
            scalars |= dict.fromkeys(("value", "advantage"), torch.float32)
            layout["log_policy"] = torch.float32, torch.Size([actions])
        layout |= {name: (dtype, torch.Size()) for name, dtype in scalars.items()}

        step_bytes = self.slots * sum(dtype.itemsize * shape.numel() for dtype, shape in layout.values())
        self.capacity = min(steps, int(memory_mb * 1e6 / step_bytes))
        if self.capacity < FEWEST_STEPS:
            needed = -(-FEWEST_STEPS * step_bytes // 10**6)
            raise InputError(
                f"memory_mb={memory_mb:g} is too little for {self.slots:,} agents: it should be {needed} or more"
            )
        require_memory(self.capacity * step_bytes, device, f"{self.capacity} steps of {self.slots:,} agents")
        self.fields = {
            name: torch.zeros(self.capacity, self.slots, *shape, dtype=dtype, device=device)
            for name, (dtype, shape) in layout.items()
        }
        self.flat = {name: field.flatten(0, 1) for name, field in self.fields.items()}
        self.on_policy = on_policy
        self.added = 0

    @property
    def filled(self) -> int:
        return min(self.added, self.capacity)

    def record(self, rows: Tensor, estimates: Estimates) -> None:
        """Note what the policy made of the step that is about to be added."""
        if self.on_policy:
            self.fields["value"][self.added].index_copy_(0, rows, estimates.value)
            self.fields["log_policy"][self.added].index_copy_(0, rows, estimates.log_policy)

    def add(self, inputs: Inputs, choices: Tensor, acted: Tensor, outcome: Outcome) -> None:
        step = {**inputs._asdict(), **outcome._asdict(), "choice": choices, "acted": acted}
        for name, values in step.items():
            row = self.fields[name][self.added % self.capacity]
            row.copy_(values.view(row.shape) if values.shape != row.shape else values)
        self.added += 1

    def samples(self, owned: Tensor) -> Tensor:
        """Every sample in the slots marked in `owned`, bool (S,)."""
        usable = self.fields["acted"][: self.filled] & owned
        usable[(self.added - 1) % self.capacity] = False
        return usable.view(-1).nonzero()[:, 0]

    def take(self, name: str, samples: Tensor) -> Tensor:
        return self.flat[name].index_select(0, samples)

    def inputs(self, samples: Tensor) -> Inputs:
        return Inputs(*(self.take(name, samples) for name in Inputs._fields))

    def following(self, samples: Tensor) -> Tensor:
        return (samples + self.slots) % (self.capacity * self.slots)

    def keep_newest(self) -> None:
        """Start the next rollout from the one step that has not been learned from."""
        if self.added > 1:
            for field in self.fields.values():
                field[0] = field[self.added - 1]
            self.added = 1

    def drop_newest(self) -> None:
        """Never learn from the newest step, because the next will not follow from it."""
        self.fields["acted"][(self.added - 1) % self.capacity] = False

    def state(self) -> dict[str, Tensor]:
        return {name: field[: self.filled] for name, field in self.fields.items()}
