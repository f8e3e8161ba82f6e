"""The policy update of Xie et al. (2021), equations 8 and 9."""

import math

import torch
from torch import Tensor

# exp() of this is about zero, yet 0 * it is no NaN and differences of it stay small.
FORBIDDEN_LOG_PROBABILITY = -50.0


def mirror_step(
    log_policy: Tensor, q: Tensor, alpha: float, lam: float | Tensor, eta: float, allowed: Tensor | None = None
) -> Tensor:
    """Return the log of `(1 - eta) * normalised(policy ** (1 - alpha * lam) * exp(alpha * q)) + eta * uniform`.

    All tensors are (..., actions). `allowed` is a bool mask with at least one action in each row; the
    uniform policy then covers the allowed actions only. `eta` is in [0, 1).
    """
    logits = (1 - alpha * lam) * log_policy + alpha * q
    if allowed is not None:
        logits = logits.masked_fill(~allowed, torch.finfo(logits.dtype).min / 2)
    improved = logits.log_softmax(-1)
    if eta > 0:
        choices = torch.full_like(improved[..., :1], q.shape[-1]) if allowed is None else allowed.sum(-1, keepdim=True)
        improved = torch.logaddexp(improved + math.log1p(-eta), math.log(eta) - choices.to(improved.dtype).log())
    return improved if allowed is None else improved.masked_fill(~allowed, FORBIDDEN_LOG_PROBABILITY)
