"""A contrastive loss for retrieval, over fixed batches of anchors and candidates.

An anchor pays −log softmax(score) for *each* of its positives, as in InfoNCE and supervised
contrastive learning. The softmax-neighbour losses are content with one near positive, which
suits classification but leaves the rest of a ranking unsorted.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearwise._core.blocks import iter_blocks
from nearwise._core.linalg import squared_norms

_NEGLIGIBLE = -50  # Scores further below the best give subnormal numbers, which are slow.


@dataclass(frozen=True)
class Batch:
    """Anchors and their candidates, as row numbers; neither repeats a row.

    Positives are the other candidates of the anchor's label, or the weights in `positives`.
    `bias` is added to the scores: −∞ hides a candidate, and a log weight stresses one.
    """

    anchors: np.ndarray
    candidates: np.ndarray
    bias: sparse.coo_array
    labels: np.ndarray | None = None  # Of all rows.
    positives: sparse.csr_array | None = None

    def targets(self, dtype: np.dtype) -> np.ndarray:
        """The weight of each anchor's term for each candidate."""
        if self.positives is not None:
            return self.positives.astype(dtype).toarray()
        assert self.labels is not None
        same = (self.labels[self.anchors, None] == self.labels[self.candidates]).astype(dtype)
        same[self.bias.coords] = 0
        return same / np.maximum(same.sum(axis=1, keepdims=True), 1)


class ContrastiveObjective:
    """The summed loss as a function of L. Scores are ``−d² / (2 · temperature)``.

    With `cosine`, distance is between unit vectors, so scores are cosines over the temperature.
    """

    def __init__(
        self,
        X: np.ndarray,
        batches: list[Batch],
        *,
        temperature: float,
        cosine: bool,
        n_jobs: int | None = 1,
    ) -> None:
        self.X, self.batches, self.cosine, self.n_jobs = X, batches, cosine, n_jobs
        self.sharpness = 1 / float(temperature)
        self.n_terms = round(sum(float(batch.targets(X.dtype).sum()) for batch in batches))

    def __call__(self, L: np.ndarray, /) -> tuple[float, np.ndarray]:
        """The loss and its gradient."""
        Z = self.X @ L.T.astype(self.X.dtype)
        if self.cosine:
            lengths = np.sqrt(squared_norms(Z))[:, None]
            lengths[lengths == 0] = 1
            Z /= lengths
        loss, by_row = 0.0, np.zeros_like(Z)
        parts = iter_blocks(lambda batch: self._terms(Z, batch), self.batches, self.n_jobs)
        for batch, (value, by_anchor, by_candidate) in zip(self.batches, parts, strict=True):
            loss += value
            by_row[batch.anchors] += by_anchor
            by_row[batch.candidates] += by_candidate
        if self.cosine:
            by_row -= Z * np.vecdot(by_row, Z)[:, None]
            by_row /= lengths
        return loss, self.sharpness * (by_row.T @ self.X).astype(np.float64)

    def _terms(self, Z: np.ndarray, batch: Batch) -> tuple[float, np.ndarray, np.ndarray]:
        anchors, candidates, targets = Z[batch.anchors], Z[batch.candidates], batch.targets(Z.dtype)
        scores = anchors @ candidates.T  # The anchor's own length cancels in the softmax.
        scores -= squared_norms(candidates) / 2
        scores *= self.sharpness
        pull = np.vecdot(scores, targets)
        scores[batch.bias.coords] += batch.bias.data
        best = scores.max(axis=1)
        scores -= best[:, None]
        W = np.exp(np.maximum(scores, _NEGLIGIBLE, out=scores), out=scores)
        totals, weights = W.sum(axis=1), targets.sum(axis=1)
        loss = (weights * (np.log(totals) + best) - pull).sum(dtype=np.float64)
        W *= (weights / totals)[:, None]
        W -= targets
        return float(loss), W @ candidates, W.T @ anchors - W.sum(axis=0)[:, None] * candidates
