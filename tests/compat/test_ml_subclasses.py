"""Classes that programs build on the compatibility layer, and scikit-learn's checks of ours."""

from abc import ABCMeta

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import check_is_fitted

from nearwise.compat import metric_learn as ml
from nearwise.compat.metric_learn.base_metric import (
    BaseMetricLearner,
    MahalanobisMixin,
    MetricTransformer,
)
from tests.compat.ml_scenarios import problem

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

P = problem("iris")
LEARNERS = [name for name in ml.__all__ if hasattr(getattr(ml, name), "fit")]
ON_POINTS = [name for name in LEARNERS if hasattr(getattr(ml, name), "fit_transform")]


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_has_the_three_bases(name):
    for base in (BaseMetricLearner, MahalanobisMixin, MetricTransformer):
        assert isinstance(getattr(ml, name)(), base)


@pytest.mark.parametrize(
    "bases",
    [
        (MahalanobisMixin,),
        (MahalanobisMixin, MetricTransformer),
        (MahalanobisMixin, TransformerMixin),
        (MahalanobisMixin, TransformerMixin, MetricTransformer),
    ],
)
def test_a_subclass_only_has_to_set_its_components(bases):
    class Scale(*bases, metaclass=ABCMeta):
        def __init__(self, factor=1.0, preprocessor=None):
            self.factor = factor
            super().__init__(preprocessor)

        def fit(self, X, y=None):
            self.components_ = self.factor * np.eye(4)
            return self

    learner = clone(Scale(2.0, P.X))
    with pytest.raises(NotFittedError):
        learner.transform(P.X)
    assert_allclose(learner.fit(P.X).transform([3, 5]), 2 * P.X[[3, 5]])
    assert_allclose(learner.pair_distance([[3, 5]]), 2 * np.linalg.norm(P.X[3] - P.X[5]))
    if TransformerMixin in bases:
        assert_allclose(learner.fit_transform(P.X), 2 * P.X)


@pytest.mark.parametrize("first", [BaseMetricLearner, BaseEstimator, TransformerMixin])
def test_a_transformer_need_not_be_linear(first):
    class Root(first, MetricTransformer):
        def fit(self, X, y=None):
            self.power_ = 0.5
            return self

        def transform(self, X):
            return X**self.power_

    learner = Root().fit(P.X)
    assert isinstance(learner, MetricTransformer)
    assert not isinstance(learner, MahalanobisMixin)
    if isinstance(learner, BaseEstimator):
        check_is_fitted(learner)


def test_distances_follow_an_overridden_transform():
    class Doubled(ml.Covariance):
        def transform(self, X):
            return 2 * super().transform(X)

    expected = 2 * ml.Covariance().fit(P.X).pair_distance(P.pairs)
    learner = Doubled().fit(P.X)
    assert_allclose(learner.pair_distance(P.pairs), expected)


def test_predictions_follow_an_overridden_score():
    class Shifted:
        def pair_score(self, pairs):
            return 100 + 2 * super().pair_score(pairs)

    plain, shifted = ml.MMC(), type("Pairs", (Shifted, ml.MMC), {})()
    expected = plain.fit(P.pairs, P.signs).predict(P.pairs)
    assert_array_equal(shifted.fit(P.pairs, P.signs).predict(P.pairs), expected)
    assert shifted.threshold_ == pytest.approx(2 * plain.threshold_ - 100)
    assert (shifted.calibrate_threshold(P.pairs, -abs(P.signs)).predict(P.pairs) == -1).all()

    plain, shifted = ml.LSML(), type("Quadruplets", (Shifted, ml.LSML), {})()
    margins = [
        each.fit(P.quadruplets).decision_function(P.quadruplets) for each in (plain, shifted)
    ]
    assert_allclose(margins[1], 2 * margins[0])


@pytest.mark.parametrize("name", ON_POINTS)
def test_scikit_learns_checks(name):
    # These two follow from the original's interface: LFDA checks `embedding_type` when it is
    # made, and RCA's second argument is called `chunks`.
    expected = {
        "LFDA": ["check_do_not_raise_errors_in_init_or_set_params"],
        "RCA": ["check_fit_score_takes_y"],
    }
    results = check_estimator(getattr(ml, name)(), on_fail=None)
    failed = [result["check_name"] for result in results if result["status"] == "failed"]
    assert failed == expected.get(name, [])
