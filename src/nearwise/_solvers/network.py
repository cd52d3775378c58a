"""A small neural network of rectified linear units, trained by Adam on the squared error."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

# Wider or deeper layers fit a little more closely, at a cost that grows with the width's square.
_HIDDEN = (96, 96, 96)
_BATCH_ROWS = 256
# A higher rate learns sooner and ends noisier. The decay draws idle weights back to zero.
_RATE, _WEIGHT_DECAY, _WARM_UP_STEPS = 6e-3, 0.05, 100


def network_outputs(layers: Sequence[np.ndarray], X: np.ndarray) -> np.ndarray:
    """The outputs for float32 rows. Each layer holds its weights, and then a row of biases."""
    return _activations(layers, X)[-1]


def _activations(layers: Sequence[np.ndarray], X: np.ndarray) -> list[np.ndarray]:
    found = [X]
    for layer in layers:
        found.append(found[-1] @ layer[:-1] + layer[-1])
        if layer is not layers[-1]:
            np.maximum(found[-1], 0, out=found[-1])
    return found


def fit_network(
    X: np.ndarray, Y: np.ndarray, weights: np.ndarray, n_steps: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """The layers for standardised float32 `X` and `Y`. Rows are drawn by their `weights`."""
    layers = [
        (rng.normal(size=(inputs + 1, outputs)) / inputs**0.5).astype(np.float32)
        for inputs, outputs in pairwise([X.shape[1], *_HIDDEN, Y.shape[1]])
    ]
    layers[-1][:] = 0
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    batches = rng.choice(len(X), (n_steps, _BATCH_ROWS), p=weights / weights.sum())
    for step, batch in enumerate(batches, 1):
        *inputs, outputs = _activations(layers, X[batch])
        pull = (outputs - Y[batch]) / _BATCH_ROWS
        # The rate falls to zero over the last two thirds, which averages the batches' noise.
        rate = _RATE * min(step / _WARM_UP_STEPS, 1, 1.5 * (1 - step / n_steps))
        for depth in reversed(range(len(layers))):
            layer, mean, square = layers[depth], means[depth], squares[depth]
            # The tiny term keeps a dead unit's moments from becoming subnormal, which is slow.
            gradient = np.vstack([inputs[depth].T @ pull, pull.sum(axis=0)]) + 1e-15
            if depth:
                pull = (pull @ layer[:-1].T) * (inputs[depth] > 0)
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient + 1e-16 - square)
            layer -= rate * (mean / np.sqrt(square) + _WEIGHT_DECAY * layer)
    return layers
