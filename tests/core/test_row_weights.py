import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import has_fit_parameter

import nearwise as nw
from nearwise._learners.shared.base import MetricLearner
from nearwise.exceptions import DataWarning

PUBLIC = [getattr(nw, name) for name in nw.__all__]
LEARNERS = [each for each in PUBLIC if isinstance(each, type) and issubclass(each, MetricLearner)]
X, y = np.random.default_rng(0).normal(size=(30, 4)), np.arange(30) % 3


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_refuses_sample_weight_with_a_remedy(learner):
    assert not has_fit_parameter(learner(), "sample_weight")
    for method in {"fit", "fit_transform", "partial_fit"}.intersection(dir(learner)):
        with pytest.raises(TypeError, match=rf"{learner.__name__} .* no sample_weight\. Leave"):
            getattr(learner(), method)(X, y, sample_weight=np.ones(30))


@pytest.mark.parametrize("classifier", [nw.KernelKNNClassifier, nw.PairClassifier])
def test_the_simple_classifiers_refuse_it_too(classifier):
    with pytest.raises(TypeError, match=r"no sample_weight\. Leave"):
        classifier().fit(X, y, sample_weight=np.ones(30))


@pytest.mark.parametrize(
    ("learner", "category"),
    [
        (nw.NCA(max_iter=1), ConvergenceWarning),
        (nw.Covariance(shrinkage=0), DataWarning),
    ],
)
def test_warnings_point_at_the_callers_line(learner, category):
    with pytest.warns(category) as caught:
        learner.fit(np.hstack([X, X]), y, sample_weight=None)
    assert {warning.filename for warning in caught} == {__file__}
