"""The loss and the validation score, for targets that are shares of each class."""

import torch


def segmentation_loss(scores: torch.Tensor, targets: torch.Tensor, scored: slice) -> torch.Tensor:
    """Cross-entropy plus soft Dice over the batch, which keeps the small middle lobe in play."""
    log_probabilities = scores.float().log_softmax(1)
    entropy = cross_entropy(log_probabilities, targets)
    return entropy + 1 - dice_by_class(log_probabilities.exp(), targets)[scored].mean()


def cross_entropy(log_probabilities: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return -(targets * log_probabilities).sum() / targets.sum().clamp(min=1)


def dice_by_class(probabilities: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    axes = (0, *range(2, targets.ndim))
    overlap = (probabilities * targets).sum(axes)
    predicted = (probabilities * targets.sum(1, keepdim=True)).sum(axes)
    return (2 * overlap + 1) / (predicted + targets.sum(axes) + 1)
