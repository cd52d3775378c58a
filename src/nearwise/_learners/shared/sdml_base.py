"""What SDML and SDMLCV share: from checked input to a problem, and from its fit to a `Metric`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.blocks import map_rows, take_rows
from nearwise._core.checks import (
    Features,
    as_generator,
    as_matrix,
    check_choice,
    check_number,
)
from nearwise._core.linalg import WIDE, column_moments, dense, squared_norms
from nearwise._core.memory import ensure_fits
from nearwise._core.nearest import class_members, class_neighbors
from nearwise._learners.shared.classic import (
    ShrinkageLearner,
    check_auto,
    check_shrinkage,
    note_shrinkage,
)
from nearwise._learners.shared.training import Training
from nearwise._metric.forms import check_symmetric
from nearwise._metric.value import Metric, revised
from nearwise._objectives import pair_statistics
from nearwise._objectives.pair_statistics import PairStatistics
from nearwise._solvers.glasso.dense import StoppingRule
from nearwise._solvers.result import Solution
from nearwise._solvers.sdml import SDMLProblem, SDMLSolution, leading_components
from nearwise._solvers.sdml_prior import PRIORS, Prior, given_prior, named_prior
from nearwise.constraints._convert import as_pairs
from nearwise.constraints._tuples import Pairs

# The features that may interact by default. The time is cubic in them, and the memory quadratic.
_INTERACTING = 1000
_INTERACTING_WORDS = 300  # More would fill the transformed rows, and gain no accuracy.
_LOCAL_ROWS = 10_000  # Neighbour search is quadratic, so more rows than this are sampled.
# Wide rows with less than this share filled are taken for word counts, and compared by angle.
_TEXT_DENSITY = 0.05


@dataclass(eq=False, repr=False, kw_only=True)
class BaseSDML(ShrinkageLearner):
    """The steps of a fit, which SDMLCV repeats in each fold."""

    _takes_dask = True
    _text = False

    n_neighbors: int = 5
    cosine: bool | str = "auto"
    max_features: int | str | None = "auto"
    max_iter: int = 1000
    tol: float | None = None
    random_state: Any = 0
    verbose: bool = False

    def _check_shared(self) -> StoppingRule:
        # partial_fit does not pass through the checks that all learners share.
        check_number("n_neighbors", self.n_neighbors, at_least=1, integer=True)
        check_choice("scale", self.scale, (True, False))
        check_choice("cosine", self.cosine, ("auto", True, False))
        check_shrinkage(self.shrinkage)
        check_auto("max_features", self.max_features, at_least=1, integer=True, optional=True)
        return StoppingRule.of(self.tol, self.max_iter, self._progress())

    def _limit(self, whole: bool) -> int:
        """How many columns may interact. `whole` says that the problem is about all of them."""
        if isinstance(self.max_features, str):
            return (
                self.n_features_in_ if whole else _INTERACTING_WORDS if self._text else _INTERACTING
            )
        return self.max_features or self.n_features_in_

    def _normalised(self, data: Training) -> Training:
        """`data`, with rows of equal length if the metric is to compare their directions."""
        X = data.X
        self._text = not data.distributed and _looks_like_text(X)
        self.cosine_ = bool(self._text if isinstance(self.cosine, str) else self.cosine)
        if not self.cosine_:
            return data
        moments = column_moments(X, self.n_jobs)
        size = np.sqrt(moments.squares / moments.n_rows + moments.mean**2)
        gain = 1 / np.where(size > 0, size, np.inf) if self.scale else np.ones(len(size))

        def unit_length(rows: Features) -> Any:
            lengths = np.sqrt(squared_norms(rows * gain))
            return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ rows

        def whole(rows: Features) -> Any:
            if sparse.issparse(rows):
                return sparse.csr_array(unit_length(rows))
            return map_rows(unit_length, rows, n_columns=len(gain), n_jobs=self.n_jobs)

        unlabeled = None if data.unlabeled is None else whole(data.unlabeled)
        return replace(data, X=whole(X), unlabeled=unlabeled)

    def _statistics(self, data: Training, limit: int) -> PairStatistics:
        """The statistics of the given tuples, or of all pairs of labelled rows."""
        if data.constraints is not None:
            pairs = as_pairs(data.constraints)
            if not pairs.weights.any():
                raise ValueError("The comparisons cancel each other out exactly. Add others.")
            found = pair_statistics.from_pairs(data.X, pairs, limit, self.n_jobs)
        else:
            found = pair_statistics.from_labels(data.X, data.labels, limit, self.n_jobs)
        if data.unlabeled is None:
            return found
        return pair_statistics.with_unlabeled(found, data.unlabeled, self.n_jobs)

    def _problem(
        self, data: Training, statistics: PairStatistics, prior: Any, pairs: str
    ) -> SDMLProblem:
        """The problem under a prior, on the tuples or on the pairs that labels stand for."""
        prior = self._prior(prior, statistics)
        if pairs == "local" and data.labels is not None:
            statistics = self._localised(data, statistics, prior)
        return SDMLProblem(statistics, prior)

    def _prior(self, prior: Any, statistics: PairStatistics) -> Prior:
        if isinstance(prior, str) or prior is None:
            check_choice("prior", prior, PRIORS)
            return named_prior(str(prior), statistics, self.scale, self.shrinkage)
        d = self.n_features_in_
        M = prior.matrix() if isinstance(prior, Metric) else prior
        if np.shape(M) not in ((d,), (d, d)):
            raise ValueError(
                f"prior must be one of {', '.join(map(repr, PRIORS))}, a Metric, a {d} × {d} "
                f"matrix or its diagonal; got shape {np.shape(M)}."
            )
        if np.ndim(M) == 1:
            return given_prior(dense(as_matrix([M], "prior"))[0])
        if len(statistics.columns) < d:
            raise ValueError("A full prior links all features. Use max_features=None.")
        return given_prior(check_symmetric(dense(as_matrix(M, "prior"))))

    def _localised(
        self, data: Training, statistics: PairStatistics, prior: Prior
    ) -> PairStatistics:
        """The statistics of each row's nearest rows, found under the prior's diagonal."""
        rows, labels = sample_rows(data, _LOCAL_ROWS, self.random_state)
        if sparse.issparse(rows) and rows.shape[1] > WIDE:
            Z = sparse.csr_array(rows / prior.deviation)
        else:
            ensure_fits(24 * np.prod(rows.shape), "Searching for neighbours", "Use pairs='all'.")
            Z = (dense(rows) - statistics.moments.mean) / prior.deviation
        k = min(self.n_neighbors, len(labels) - 1)
        same, other = class_neighbors(Z, labels, k, k, n_jobs=self.n_jobs)
        pairs = Pairs(same.pairs(), other.pairs(), n_samples=len(labels))
        return pair_statistics.with_pairs(statistics, rows, pairs)

    def _metric(self, fit: SDMLSolution, statistics: PairStatistics, X: Features) -> Metric:
        moments = statistics.moments
        # Centring would make sparse rows dense, and would move the origin of the angles.
        uncentred = self.cosine_ or (sparse.issparse(X) and X.shape[1] > WIDE)
        options: dict[str, Any] = {
            "center": None if uncentred else moments.mean,
            "cosine": self.cosine_,
        }
        if self.n_components is None:
            return revised(Metric.from_matrix(fit.matrix, **options), spread=moments.spread)
        L = leading_components(fit, statistics, self.n_components)
        return revised(Metric(L, **options), spread=moments.spread, ordered=True)

    def _report(self, fit: SDMLSolution, prior: Prior) -> None:
        """Expose how the final solve went, and warn of anything that was not as asked."""
        result = fit.result
        reason = f"a duality gap of {result.gap:.3g}"
        self._record(Solution(result.precision, [0, *result.history], result.converged, reason))
        self.history_, self.gap_, self.shrinkage_ = result.history, result.gap, prior.shrinkage
        if prior.shrinkage:
            note_shrinkage(self.shrinkage, prior.shrinkage)


def _looks_like_text(X: Features) -> bool:
    n, d = X.shape
    if d <= WIDE:
        return False
    rows = X[:: max(1, n // 1000)]
    filled = np.count_nonzero(rows.data if sparse.issparse(rows) else rows)
    return bool(filled < _TEXT_DENSITY * rows.shape[0] * d)


def is_full_matrix(prior: Any) -> bool:
    """Whether a prior is a user's matrix, which ties all features together."""
    return isinstance(prior, Metric) or np.ndim(prior) == 2


def sample_rows(data: Training, most: int, random_state: Any) -> tuple[Any, np.ndarray]:
    """At most about `most` rows in memory, with their labels renumbered from 0.

    Each class gives rows in proportion to its size, but several if it gives any, and where the
    classes are too many for that, only some of them do.
    """
    labels = np.asarray(data.labels)
    if len(labels) <= most:
        return data.X.compute() if data.distributed else data.X, labels
    rng, classes = as_generator(random_state), class_members(labels)
    chosen, count = [], 0
    for c in rng.permutation(len(classes)):
        size = min(len(classes[c]), max(8, len(classes[c]) * most // len(labels)))
        if count < most or size > 8:
            chosen.append(rng.choice(classes[c], size, replace=False))
            count += size
    rows = np.sort(np.concatenate(chosen))
    return take_rows(data.X, rows), np.unique(labels[rows], return_inverse=True)[1]
