"""What the probe and SHGAT are both trained with: InfoNCE, prioritised replay and Adam."""

from collections.abc import Callable, Mapping

import numpy as np

from dagfuse.learning.arrays import Floats, Indices, log_softmax

Weights = dict[str, Floats]
Gradient = Callable[[Weights, Indices, Floats], tuple[Floats, Mapping[str, Floats]]]
"""Given the weights, a batch and each example's share in it: each example's loss, and the gradient of their sum."""

_PRIORITY_EXPONENT = 0.6
_LEAST_PRIORITY = 0.1
_MOMENTUM = 0.9
_SCALE_MOMENTUM = 0.99


def info_nce(scores: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Each row's loss, and its gradient by the scores. A row of `targets` sums to 1, or to 0 if it has no positive.

    Every other candidate is a negative. The loss is taken from its least value, so a long path is not a hard one.
    """
    logs = log_softmax(scores)
    losses = (targets * (np.log(np.maximum(targets, 1e-9)) - logs)).sum(-1)
    return losses, np.exp(logs) * targets.sum(-1, keepdims=True) - targets


class Replay:
    """Draws the examples that are ranked badly more often, and weighs each draw so that the gradient stays unbiased."""

    def __init__(self, importance: Floats, batch: int, rng: np.random.Generator) -> None:
        self._importance = importance
        self._batch = batch
        self._rng = rng
        self._losses = np.full(len(importance), 3.0)  # high, so that each example is soon seen once

    def draw(self) -> tuple[Indices, Floats]:
        count = len(self._importance)
        if count <= self._batch:
            return np.arange(count), self._importance
        priorities = (self._losses + _LEAST_PRIORITY) ** _PRIORITY_EXPONENT
        chances = priorities / priorities.sum()
        drawn = self._rng.choice(count, self._batch, p=chances)
        return drawn, (self._importance[drawn] / (chances[drawn] * self._batch)).astype(np.float32)

    def report(self, drawn: Indices, losses: Floats) -> None:
        self._losses[drawn] = np.maximum(losses, 0)


def descend(
    weights: Weights, gradient: Gradient, replay: Replay, *, steps: int, rate: float, on_step: Callable[[], None]
) -> None:
    """Adam, in place, at a rate that falls to zero."""
    means = {name: np.zeros_like(weight) for name, weight in weights.items()}
    squares = {name: np.zeros_like(weight) for name, weight in weights.items()}
    for step in range(1, steps + 1):
        drawn, shares = replay.draw()
        losses, slopes = gradient(weights, drawn, shares)
        replay.report(drawn, losses)
        stride = rate * (1 - step / (steps + 1)) * (1 - _SCALE_MOMENTUM**step) ** 0.5 / (1 - _MOMENTUM**step)
        for name, slope in slopes.items():
            means[name] += (1 - _MOMENTUM) * (slope - means[name])
            squares[name] += (1 - _SCALE_MOMENTUM) * (slope * slope - squares[name])
            weights[name] -= stride * means[name] / (np.sqrt(squares[name]) + 1e-8)
        on_step()
