"""Learners that are fitted on tuples, and their twins that draw tuples from labels."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import check_is_fitted

from nearwise._core.blocks import block_threads
from nearwise._core.checks import check_choice, check_number
from nearwise._solvers.threshold import best_threshold
from nearwise.compat.metric_learn._inputs import adjusted, class_codes, distinct, indexed
from nearwise.compat.metric_learn.base_metric import MahalanobisMixin, _PointLearner
from nearwise.compat.metric_learn.constraints import Constraints
from nearwise.constraints._tuples import pair_labels

_STRATEGIES = {
    "accuracy": "accuracy",
    "f_beta": "f_beta",
    "max_tpr": "min_specificity",
    "max_tnr": "min_recall",
}


def _check_calibration(
    strategy: str = "accuracy", min_rate: float | None = None, beta: float = 1.0
) -> None:
    check_choice("strategy", strategy, _STRATEGIES)
    if strategy.startswith("max_"):
        check_number(f"With strategy={strategy!r}, min_rate", min_rate, at_least=0, at_most=1)
    if strategy == "f_beta":
        check_number("beta", beta)


def apart(pairs: np.ndarray, similar: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs, and which are similar, without the dissimilar pairs of one point twice."""
    same = pairs[:, 0] == pairs[:, 1]
    if count := np.count_nonzero(same & ~similar):
        adjusted(
            f"{count} of {(~similar).sum()} dissimilar pairs join identical rows. No metric can "
            "separate them, so they were left out."
        )
    if same.all():
        raise ValueError("Every pair joins identical points, so there is nothing to learn.")
    return pairs[similar | ~same], similar[similar | ~same]


class _TupleClassifier(ClassifierMixin, MahalanobisMixin):
    classes_ = np.array([-1, 1])


class PairLearner(_TupleClassifier):
    """Predicts +1 for pairs within ``threshold_`` of each other, and −1 for the others."""

    def _solve(self, X: np.ndarray, pairs: np.ndarray, similar: np.ndarray) -> None:
        raise NotImplementedError

    @block_threads(None)
    def fit(self, pairs: Any, y: Any, calibration_params: dict[str, Any] | None = None) -> Self:
        """Learn from pairs labelled +1 (similar) or −1, and calibrate the threshold on them.

        `calibration_params` are passed to `calibrate_threshold`.
        """
        return self._fit_pairs(pairs, y, calibration_params)

    def _fit_pairs(self, pairs: Any, y: Any, calibration: Any, **options: Any) -> Self:
        _check_calibration(**calibration or {})
        pairs = self._training_tuples(pairs)
        self._solve(*indexed(pairs), pair_labels(y, len(pairs)), **options)
        return self.calibrate_threshold(pairs, y, **calibration or {})

    def decision_function(self, pairs: Any) -> np.ndarray:
        """Each pair's distance, negated: higher is more alike."""
        return self.pair_score(pairs)

    def predict(self, pairs: Any) -> np.ndarray:
        """+1 for each pair that is within the threshold, and −1 for the others."""
        return np.where(-self.decision_function(pairs) <= self.threshold_, 1, -1)

    def score(self, pairs: Any, y: Any) -> float:
        """The area under the ROC curve, which does not depend on the threshold."""
        scores = self.decision_function(pairs)
        return roc_auc_score(pair_labels(y, len(scores)), scores)

    def set_threshold(self, threshold: Any) -> Self:
        """Set the distance up to which pairs count as similar."""
        check_is_fitted(self)
        try:
            self.threshold_ = float(threshold)
        except (TypeError, ValueError):
            raise ValueError(f"threshold must be a real number; got {threshold!r}.") from None
        return self

    def calibrate_threshold(
        self,
        pairs_valid: Any,
        y_valid: Any,
        strategy: str = "accuracy",
        min_rate: float | None = None,
        beta: float = 1.0,
    ) -> Self:
        """Set the threshold that is best on these pairs.

        Parameters
        ----------
        strategy : {"accuracy", "f_beta", "max_tpr", "max_tnr"}
            What to maximise. The last two keep the other rate at `min_rate` or above.
        min_rate : float from 0 to 1, optional
        beta : float
            The weight of recall in "f_beta". Only its square counts.
        """
        _check_calibration(strategy, min_rate, beta)
        # Ranks stand in for the distances, since a subclass's scores can have either sign.
        levels, ranks = np.unique(-self.decision_function(pairs_valid), return_inverse=True)
        similar = pair_labels(y_valid, len(ranks))
        if similar.all() or not similar.any():
            cut = ranks.max() if similar.all() else -1
        else:
            beta = abs(beta) if strategy == "f_beta" else 1.0
            cut = best_threshold(
                ranks, similar, _STRATEGIES[strategy], beta=beta, min_rate=min_rate
            )
        # The original cuts at the farthest pair that it accepts, and not midway to the next.
        return self.set_threshold(levels[int(cut)] if cut >= 0 else min(levels[0], 0) - 1)


class ComparisonLearner(_TupleClassifier):
    """Predicts whether the distances of a triplet or quadruplet are in the order given."""

    def _margins(self, tuples: Any) -> np.ndarray:
        points = self._read(tuples, self._tuple_size)
        far = [0, 2] if self._tuple_size == 3 else [2, 3]
        return self.pair_score(points[:, :2]) - self.pair_score(points[:, far])


class PairSampler(_PointLearner):
    """A `_Supervised` twin that draws `n_constraints` pairs of each kind from the labels."""

    n_constraints: int | None
    random_state: Any

    def _sample(
        self, X: Any, y: Any, same_length: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points that were drawn, the pairs of them, and which pairs are similar."""
        X = self._training_points(X)
        codes = class_codes(y, len(X), partial=True)
        count = self.n_constraints
        if count is None:
            count = 20 * (max(int(codes.max()), 0) + 1 + int(codes.min() < 0)) ** 2
        a, b, c, d = Constraints(codes).positive_negative_pairs(
            count, same_length, self.random_state
        )
        pairs = np.column_stack([np.concatenate([a, c]), np.concatenate([b, d])])
        return *distinct(X, pairs), np.arange(len(pairs)) < len(a)
