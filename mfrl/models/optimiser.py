"""Adam on one flat vector of weights."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from mfrl.models.weights import Weights


class Optimiser:
    """One vector makes clipping, averaging over ranks and the step one operation each.

    It calls Adam as a function, because `torch.optim.Adam` spends seconds importing the compiler.
    """

    def __init__(self, module: nn.Module, learning_rate: float, max_grad_norm: float) -> None:
        self.learning_rate, self.max_grad_norm = learning_rate, max_grad_norm
        self.trained = Weights(module)
        self.parameters, self.weights = list(self.trained.parameters.values()), self.trained.vector
        self.gradient = torch.zeros_like(self.weights)
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.steps = self.weights.new_zeros(())

    def backward(self, loss: Tensor) -> None:
        """Put the gradient of `loss` in `self.gradient`."""
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        torch.cat([gradient.reshape(-1) for gradient in gradients], out=self.gradient)

    def step(self) -> None:
        self.gradient /= (self.gradient.norm() / self.max_grad_norm).clamp_(min=1)
        adam(
            [self.weights], [self.gradient], [self.mean], [self.square], [], [self.steps],
            fused=True, amsgrad=False, maximize=False,
            lr=self.learning_rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.0,
        )  # fmt: skip

    def state(self) -> dict[str, Tensor]:
        return {"mean": self.mean, "square": self.square, "steps": self.steps}
