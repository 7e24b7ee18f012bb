"""Logistic regression on frozen features, from which fine-tuning starts (Kumar et al., 2022).

A random classifier's first gradients would undo what the base knows.
"""

import torch
from torch import Tensor
from torch.nn import functional

# scikit-learn's C, for features of total variance 1. So weak a fit leaves the base a gradient.
_INVERSE_PENALTY = 3.0


def fit_linear_probe(features: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """The weight [classes, D] and the bias [classes]. `labels` are as a `Task`'s."""
    # A base that was not trained on sentences puts them all in a narrow cone.
    mean = features.mean(0)
    spread = (features - mean).square().sum(1).mean().sqrt().clamp(min=1e-2)
    standard = (features - mean) / spread
    weight = torch.zeros(classes, features.shape[1], requires_grad=True)
    bias = torch.zeros(classes, requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe")

    def misfit(logits: Tensor) -> Tensor:
        if labels.ndim > 1:
            return classes * functional.binary_cross_entropy_with_logits(logits, labels.float())
        balance = 1 / torch.bincount(labels, minlength=classes).clamp(min=1)  # all count alike
        return functional.cross_entropy(logits, labels, balance)

    def loss() -> Tensor:
        optimizer.zero_grad()
        penalty = weight.square().sum() / (2 * _INVERSE_PENALTY * len(labels))
        total = misfit(standard @ weight.T + bias) + penalty
        torch.autograd.backward(total)
        return total

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    scaled = weight.detach() / spread
    return scaled, bias.detach() - scaled @ mean
