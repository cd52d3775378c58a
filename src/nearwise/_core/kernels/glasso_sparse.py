"""Block coordinate descent for the graphical lasso, with the covariance in a CSR pattern."""

import numpy as np

from nearwise._core.kernels.jit import kernel


@kernel
def sparse_sweep(
    covariance: tuple[np.ndarray, ...],
    box: tuple[np.ndarray, ...],
    B: np.ndarray,
    theta: np.ndarray,
    missing: tuple[np.ndarray, ...],
    first: int,
    last: int,
    tol: float,
    drop: float,
) -> tuple[float, int]:
    """Update columns `first` to `last` of a covariance with a unit diagonal.

    `covariance` is CSR, with the position of each entry's transpose. `box` is CSR too: P and
    the penalty, for the entries that could reach their bound; `B` has their coefficients.
    Entries above `drop` that the pattern lacks go into `missing` (row, column, value) while
    there is room. Returns the squared change and the number of such entries.
    """
    starts, indices, W, mirror = covariance
    box_starts, others, P, penalty = box
    d = len(theta)
    column, place, touched = np.zeros(d), np.full(d, -1), np.zeros(d + 1, np.int64)
    seen, slots = np.zeros(d, np.bool_), np.zeros(d, np.int64)
    change, n_missing = 0.0, 0
    for j in range(first, last):
        for e in range(starts[j], starts[j + 1]):
            column[indices[e]] = W[e]
        k = 0
        for e in range(box_starts[j], box_starts[j + 1]):
            if B[e] != 0 or abs(column[others[e]] - P[e]) + tol >= penalty[e]:
                slots[k], place[others[e]] = e, k
                k += 1
        for e in range(starts[j], starts[j + 1]):
            column[indices[e]] = 0
        gram, beta, fitted = np.zeros((k, k)), np.zeros(k), np.zeros(k)
        for m in range(k):
            a = others[slots[m]]
            beta[m] = B[slots[m]]
            for e in range(starts[a], starts[a + 1]):
                if place[indices[e]] >= 0:
                    gram[m, place[indices[e]]] = W[e]
                    fitted[place[indices[e]]] += W[e] * beta[m]
        for _ in range(200):
            largest = 0.0
            for m in range(k):
                z, bound = beta[m] + P[slots[m]] - fitted[m], penalty[slots[m]]
                step = z - min(max(z, -bound), bound) - beta[m]
                if step != 0:
                    beta[m] += step
                    largest = max(largest, abs(step))
                    for n in range(k):
                        fitted[n] += step * gram[m, n]
            if largest <= tol:
                break
        explained, least = 0.0, 1.0
        for m in range(k):
            explained += beta[m] * fitted[m]
            least = min(least, penalty[slots[m]] / 4)
            place[others[slots[m]]] = -1
        if not 0 <= explained < 1e6:  # The pattern is still too thin here to be definite.
            change += 1
            continue
        # The start is outside the box. A shorter step toward it keeps the covariance definite.
        damping = min(1.0, np.sqrt((1 - least) / max(explained, 1e-300)))
        theta[j] = 1 / (1 - explained * damping**2)

        n_touched = 0
        for m in range(k):
            B[slots[m]] = weight = beta[m] * damping
            if weight != 0:
                a = others[slots[m]]
                for e in range(starts[a], starts[a + 1]):
                    i = indices[e]
                    column[i] += weight * W[e]
                    touched[n_touched] = i
                    n_touched += not seen[i]
                    seen[i] = True
        column[j] = 1
        for e in range(starts[j], starts[j + 1]):
            value = column[indices[e]]
            change += (value - W[e]) ** 2
            W[e] = W[mirror[e]] = value
            column[indices[e]] = 0
        for n in range(n_touched):
            i = touched[n]
            if abs(column[i]) > drop and n_missing < len(missing[0]):
                missing[0][n_missing], missing[1][n_missing], missing[2][n_missing] = (
                    j,
                    i,
                    column[i],
                )
                change += column[i] ** 2
                n_missing += 1
            column[i], seen[i] = 0, False
    return change, n_missing
