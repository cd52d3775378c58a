"""A small neural network of rectified linear units, trained by Adam on the squared error."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nearwise._core.threads import give_way

# Wider or deeper layers fit a little more closely, at a cost that grows with the width's square.
_HIDDEN = (96, 96, 96)
_BATCH_ROWS = 256
# A higher rate learns sooner and ends noisier. The decay draws idle weights back to zero.
_RATE, _WEIGHT_DECAY, _WARM_UP_STEPS = 6e-3, 0.05, 100
_STEPS_A_TURN = 100  # Shorter turns share the threads more evenly, and cost more hand-overs.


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
    sizes = pairwise([X.shape[1], *_HIDDEN, Y.shape[1]])
    starts = [rng.normal(size=(inputs + 1, outputs)) / inputs**0.5 for inputs, outputs in sizes]
    starts[-1][:] = 0
    # The layers are views of one array, so that a step takes few calls, which hold Python's lock.
    values = np.concatenate(starts, axis=None, dtype=np.float32)
    gradient, mean, square = np.zeros((3, len(values)), np.float32)
    layers, gradients = _shaped_like(starts, values), _shaped_like(starts, gradient)
    batches = rng.choice(len(X), (n_steps, _BATCH_ROWS), p=weights / weights.sum())
    ones = np.ones(_BATCH_ROWS, np.float32)
    for step, batch in enumerate(batches, 1):
        if step % _STEPS_A_TURN == 0:
            give_way()
        *inputs, outputs = _activations(layers, X.take(batch, axis=0))
        pull = (outputs - Y.take(batch, axis=0)) / _BATCH_ROWS
        for depth in reversed(range(len(layers))):
            np.matmul(inputs[depth].T, pull, out=gradients[depth][:-1])
            np.matmul(ones, pull, out=gradients[depth][-1])
            if depth:
                pull = pull @ layers[depth][:-1].T
                pull *= inputs[depth] > 0
        # The rate falls to zero over the last two thirds, which averages the batches' noise.
        rate = _RATE * min(step / _WARM_UP_STEPS, 1, 1.5 * (1 - step / n_steps))
        # The tiny term keeps a dead unit's moments from becoming subnormal, which is slow.
        gradient += 1e-15
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient * gradient + 1e-16 - square)
        values -= rate * (mean / np.sqrt(square) + _WEIGHT_DECAY * values)
    return layers


def _shaped_like(arrays: list[np.ndarray], flat: np.ndarray) -> list[np.ndarray]:
    """Consecutive views of `flat`, with the shapes of the `arrays`."""
    parts = np.split(flat, np.cumsum([array.size for array in arrays[:-1]]))
    return [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]
