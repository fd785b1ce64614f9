"""Muon (Jordan et al., 2024): momentum whose update is made orthogonal before it is applied.

It gets more out of each sample than Adam, which is what counts when training on a CPU.
torch's own Muon takes only matrices, not convolution kernels.
"""

from collections.abc import Iterable

import torch


class Muon(torch.optim.Optimizer):
    """The first `output_axes` axes of each kernel make the rows of its matrix."""

    def __init__(
        self, kernels: Iterable[torch.Tensor], lr: float, weight_decay: float, output_axes: int = 1
    ) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.93})
        self._output_axes = output_axes

    @torch.no_grad()
    def step(self, closure: None = None) -> None:
        for group in self.param_groups:
            for kernel in group["params"]:
                velocity = self.state[kernel].setdefault("velocity", torch.zeros_like(kernel))
                velocity.lerp_(kernel.grad, 1 - group["momentum"])
                update = kernel.grad.lerp(velocity, group["momentum"])
                update = update.flatten(self._output_axes).flatten(0, -2)
                # This scale gives updates the size of Adam's, so both share a learning rate.
                step = group["lr"] * 0.2 * max(update.shape) ** 0.5
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(_orthogonalise(update).reshape(kernel.shape), alpha=step)


def _orthogonalise(matrix: torch.Tensor) -> torch.Tensor:
    """Push every singular value toward 1 with five Newton–Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
