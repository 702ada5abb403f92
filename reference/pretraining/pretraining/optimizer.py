"""How far each step moves the weights: the optimizer, and the schedule of its learning rate."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor


class AdamW(torch.optim.Optimizer):
    """Adam, with a weight decay that bypasses the moments."""

    def __init__(
        self,
        params: Iterable[Tensor] | Iterable[dict],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        """Given. torch sorts `params` into `self.param_groups`, and makes `self.state`."""
        settings = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, settings)

    @torch.no_grad()
    def step(self) -> None:
        """Update each parameter θ in place, from its gradient g = θ.grad.

            m ← β₁ m + (1 − β₁) g               m̂ = m / (1 − β₁ᵗ)
            v ← β₂ v + (1 − β₂) g²              v̂ = v / (1 − β₂ᵗ)
            θ ← θ − lr · weight_decay · θ       the decay
            θ ← θ − lr · m̂ / (√v̂ + eps)         the move

        The decay may come before the move or after it. Choose one order, and always use it.

        - m and v start as zeros, with the shape, dtype and device of θ. t counts the updates of
          this parameter, and is 1 in its first.
        - A parameter whose `grad` is None is skipped: it does not decay, and its t does not grow.
        - Each dict of `self.param_groups` has its own "params", "lr", "betas", "eps" and
          "weight_decay". Read them in every step, since a schedule changes them.
        - Keep m, v and t in the dict `self.state[θ]`, under any names. It starts empty, and is
          what `state_dict()` saves.
        - Leave the gradients unchanged.

        Example: θ = 1, g = 4, lr = 0.1 and weight_decay = 0.5 give m̂ = 4 and v̂ = 16 in the first
        step. θ becomes 0.95 − 0.1 = 0.85, or 0.9 · 0.95 = 0.855 with the decay after the move.
        """
        # BEGIN SOLUTION
        for group in self.param_groups:
            lr, (beta1, beta2) = group["lr"], group["betas"]
            for parameter in group["params"]:
                grad, state = parameter.grad, self.state[parameter]
                if grad is None:
                    continue
                t = state.get("t", 0) + 1
                m = beta1 * state.get("m", 0) + (1 - beta1) * grad
                v = beta2 * state.get("v", 0) + (1 - beta2) * grad.square()
                state.update(t=t, m=m, v=v)
                # Both averages began at 0, so at first they are too small by these factors.
                m_hat, v_hat = m / (1 - beta1**t), v / (1 - beta2**t)
                parameter -= lr * group["weight_decay"] * parameter
                parameter -= lr * m_hat / (v_hat.sqrt() + group["eps"])
        # END SOLUTION


def learning_rate(step: int, peak: float, floor: float, warmup: int, total: int) -> float:
    """The learning rate at `step`, counted from 0: a linear warm-up, then half a cosine wave.

        step < warmup            peak · step / warmup
        warmup ≤ step ≤ total    floor + (peak − floor) · (1 + cos(π · progress)) / 2
        step > total             floor

    Here progress = (step − warmup) / (total − warmup). `total` is greater than `warmup`, which
    may be 0.

    Example: with peak 1, floor 0.2, warmup 2 and total 4, the steps 0 to 5 have the rates
    0, 0.5, 1, 0.6, 0.2 and 0.2.
    """
    # BEGIN SOLUTION
    if step < warmup:
        return peak * step / warmup
    progress = min((step - warmup) / (total - warmup), 1)
    return floor + (peak - floor) * (1 + math.cos(math.pi * progress)) / 2
    # END SOLUTION
