"""Adam on one flat vector of weights, and Muon on the hidden layers' matrices."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from mfrl.models.weights import Weights

MOMENTUM = 0.9
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315  # Jordan et al.'s quintic, which takes singular values to about 1 in five steps
ADAM_RMS = 0.2  # the usual size of Adam's step, over its learning rate


class Optimiser:
    """One vector makes clipping, averaging over ranks and the step one operation each.

    It calls Adam as a function, because the classes of `torch.optim` spend seconds importing the compiler.
    """

    def __init__(self, module: nn.Module, learning_rate: float, max_grad_norm: float) -> None:
        self.learning_rate, self.max_grad_norm = learning_rate, max_grad_norm
        self.trained = Weights(module)
        self.parameters, self.weights = list(self.trained.parameters.values()), self.trained.vector
        self.gradient = torch.zeros_like(self.weights)
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.steps = self.weights.new_zeros(())
        self._matrices: list[tuple[Tensor, Tensor, Tensor]] = []  # each with its gradient and its momentum

    def use_muon(self, matrices: Iterable[Tensor], rate: float, dtype: torch.dtype) -> None:
        """Step `matrices` along their orthogonalised momentum, `rate` times as far as Adam would."""
        self._muon_rate, self._muon_dtype, chosen = rate, dtype, set(map(id, matrices))
        gradients = self.gradient.split([each.numel() for each in self.parameters])
        self._matrices = [
            (matrix.detach(), gradient.view_as(matrix), torch.zeros_like(matrix))
            for matrix, gradient in zip(self.parameters, gradients, strict=True)
            if id(matrix) in chosen
        ]

    def backward(self, loss: Tensor) -> None:
        """Put the gradient of `loss` in `self.gradient`."""
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        torch.cat([gradient.reshape(-1) for gradient in gradients], out=self.gradient)

    def step(self) -> None:
        self.gradient /= (self.gradient.norm() / self.max_grad_norm).clamp_(min=1)
        for matrix, gradient, momentum in self._matrices:
            direction = gradient.lerp(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
            size = self.learning_rate * self._muon_rate * ADAM_RMS * max(matrix.shape) ** 0.5
            matrix.sub_(orthogonalised(direction.to(self._muon_dtype)), alpha=size)
            gradient.zero_()  # so that Adam leaves it alone
        adam(
            [self.weights], [self.gradient], [self.mean], [self.square], [], [self.steps],
            fused=True, amsgrad=False, maximize=False,
            lr=self.learning_rate, beta1=MOMENTUM, beta2=0.999, eps=1e-8, weight_decay=0.0,
        )  # fmt: skip

    def state(self) -> dict[str, Tensor]:
        momenta = {f"momentum{index}": momentum for index, (*_, momentum) in enumerate(self._matrices)}
        return {"mean": self.mean, "square": self.square, "steps": self.steps, **momenta}


def orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
