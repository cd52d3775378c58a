"""The loops of k-means. Unlike scikit-learn's, they hold no lock, so many can run side by side."""

import numpy as np

from nearwise._core.kernels.jit import kernel


@kernel
def spread_centres(points: np.ndarray, norms: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The rows that greedy k-means++ starts from. `draws` has some uniform numbers for each."""
    (k, trials), (n, d) = draws.shape, points.shape
    chosen, tried = np.empty(k, np.int64), np.empty(trials, np.int64)
    squared, candidates = np.empty(n), np.empty((trials, d))
    total = float(n)
    for centre in range(k):
        # A row is drawn in proportion to its squared distance from the centres so far.
        for trial in range(trials):
            row, left = -1, draws[centre, trial] * total
            while left >= 0 and row < n - 1:
                row += 1
                left -= squared[row] if centre else 1.0
            tried[trial] = row
            for j in range(d):
                candidates[trial, j] = points[row, j]
        after, best, total = np.dot(candidates, points.T), 0, np.inf
        for trial in range(trials):
            cost = 0.0
            for row in range(n):
                own = max(norms[row] + norms[tried[trial]] - 2 * after[trial, row], 0.0)
                after[trial, row] = min(own, squared[row]) if centre else own
                cost += after[trial, row]
            if cost < total:
                best, total = trial, cost
        chosen[centre] = tried[best]
        for row in range(n):
            squared[row] = after[best, row]
    return chosen


@kernel
def lloyd_steps(
    points: np.ndarray, norms: np.ndarray, centres: np.ndarray, labels: np.ndarray, steps: int
) -> float:
    """Update `labels` and `centres` until no label changes, and give the sum of squared errors."""
    (n, d), k = points.shape, len(centres)
    sizes, lengths, cost = np.empty(k), np.empty(k), 0.0
    for _ in range(steps):
        products = np.dot(points, centres.T)
        for group in range(k):
            sizes[group] = lengths[group] = 0.0
            for j in range(d):
                lengths[group] += centres[group, j] ** 2
                centres[group, j] = 0.0
        cost, moved, worst, worst_error = 0.0, 0, 0, 0.0
        for row in range(n):
            best, least = 0, np.inf
            for group in range(k):
                error = lengths[group] - 2 * products[row, group]
                if error < least:
                    best, least = group, error
            cost += least + norms[row]
            if least + norms[row] > worst_error:
                worst, worst_error = row, least + norms[row]
            moved += labels[row] != best
            labels[row] = best
            sizes[best] += 1
            for j in range(d):
                centres[best, j] += points[row, j]
        for group in range(k):
            # A group that has lost all its rows starts again from the row that fits worst.
            for j in range(d):
                size = sizes[group]
                centres[group, j] = centres[group, j] / size if size else points[worst, j]
        if moved == 0:
            break
    return cost
