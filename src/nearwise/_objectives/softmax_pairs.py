"""The same losses over listed pairs, at a cost linear in their number."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.special import expit

from nearwise._objectives.softmax import Loss, Objective, Terms, project
from nearwise._objectives.softmax_weights import PairWeights, weighted_covariance
from nearwise.constraints._tuples import Pairs


class PairObjective(Objective):
    """The loss of rows whose neighbours are their partners in `similar` and `dissimilar` (p × 2).

    Under a softmax, a weight multiplies its pair's kernel value, and only rows with partners of
    both kinds have a term: `n_terms` can be zero. Under the logistic loss, a weight multiplies its
    pair's loss, and every pair counts once from each end.
    """

    def __init__(
        self,
        X: np.ndarray,
        similar: np.ndarray,
        dissimilar: np.ndarray,
        loss: Loss,
        *,
        similar_weights: np.ndarray | None = None,
        dissimilar_weights: np.ndarray | None = None,
    ) -> None:
        self.loss, n = loss, len(X)
        self.X = X - X.mean(axis=0, dtype=np.float64)
        pairs = np.concatenate([similar, dissimilar]).astype(np.int64)
        weights = np.ones(len(pairs))
        if similar_weights is not None:
            weights[: len(similar)] = similar_weights
        if dissimilar_weights is not None:
            weights[len(similar) :] = dissimilar_weights
        first, second = np.concatenate([pairs, pairs[:, ::-1]]).T
        alike, weights = np.tile(np.arange(len(pairs)) < len(similar), 2), np.tile(weights, 2)
        kept = weights > 0
        if loss.kind != "logistic":
            near, far = (np.bincount(first[kept & kind], minlength=n) for kind in (alike, ~alike))
            kept &= ((near > 0) & (far > 0))[first]
        order = np.flatnonzero(kept)[np.argsort(first[kept], kind="stable")]
        self.first, self.second, self.similar = first[order], second[order], alike[order]
        self.pair_weights = weights[order]
        self._log_weights = np.log(self.pair_weights)
        self._pointers = np.searchsorted(self.first, np.arange(n + 1))
        self._starts = np.unique(self._pointers)
        self.n_terms = len(self._starts) - 1

    def terms(self, L: np.ndarray, loss: Loss) -> Terms:
        X, Z, n = self.X, project(self.X, L), len(self.X)
        value, slopes = self._differentiate(Z, loss)
        W = sparse.csr_array((slopes, self.second, self._pointers), shape=(n, n))
        degrees = np.bincount(self.first, slopes, n) + np.bincount(self.second, slopes, n)
        carried = X if L.ndim == 1 else Z
        moved = W @ carried + W.T @ carried - degrees[:, None] * carried
        gradient = np.einsum("ij,ij->j", moved, X) if L.ndim == 1 else 2 * moved.T @ X
        return Terms(value, gradient, float(slopes.sum()))

    def weights(self, L: np.ndarray, loss: Loss) -> Iterator[PairWeights]:
        """The loss's derivatives by the scores: φ for "similar", and p for "all"."""
        yield PairWeights(self.first, self.second, self._differentiate(project(self.X, L), loss)[1])

    def curvature(self, gamma: np.ndarray) -> np.ndarray:
        return weighted_covariance(self.X, next(self.weights(gamma, Loss("all"))))

    def scores(self, Z: np.ndarray) -> np.ndarray:
        """Negated squared distances of the pairs."""
        from nearwise._core.kernels.softmax import listed_scores

        scores = np.empty(len(self.first))
        listed_scores(np.ascontiguousarray(Z), self.first, self.second, scores)
        return scores

    def _differentiate(self, Z: np.ndarray, loss: Loss) -> tuple[float, np.ndarray]:
        from nearwise._core.kernels.softmax import listed_rows

        scores = self.scores(Z)
        if loss.kind == "logistic":
            signs = np.where(self.similar, -1.0, 1.0)
            wrong = signs * (scores + loss.threshold)
            value = self.pair_weights @ np.logaddexp(0, wrong)
            return float(value), self.pair_weights * signs * expit(wrong)
        scores += self._log_weights
        return listed_rows(scores, self._starts, self.similar, loss.form, float(loss.floor)), scores


def relative_objective(Z: np.ndarray, pairs: Pairs, loss: Loss) -> PairObjective:
    """The loss over `pairs`, whose weights count only relative to one another."""
    mean = pairs.weights.mean()
    return PairObjective(
        Z,
        pairs.similar,
        pairs.dissimilar,
        loss,
        similar_weights=pairs.similar_weights / mean,
        dissimilar_weights=pairs.dissimilar_weights / mean,
    )
