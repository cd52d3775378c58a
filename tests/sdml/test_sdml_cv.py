import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.model_selection import GroupKFold, StratifiedKFold

import nearwise as nw
from nearwise._objectives.vote import vote_score
from nearwise.constraints import sample_triplets

pytestmark = pytest.mark.filterwarnings("error")
X, y = load_wine(return_X_y=True)


def test_the_metric_is_sdml_at_the_best_settings():
    search = nw.SDMLCV().fit(X, y)
    assert_allclose(
        search.metric_.matrix(), nw.SDML(**search.best_params_).fit(X, y).metric_.matrix()
    )
    assert search.best_score_ == max(search.cv_results_["mean_score"])
    assert search.alpha_ == search.alphas_[search.path_scores_.mean(axis=1).argmax()]
    assert search.path_scores_.shape == search.path_density_.shape == (5, 3)
    assert (np.diff(search.path_density_, axis=0) >= 0).all()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("max_features", [None, 5])
def test_scores_are_those_of_fresh_fits_on_each_fold(container, max_features):
    cv = StratifiedKFold(3, shuffle=True, random_state=0)
    search = nw.SDMLCV(cv=cv, pairs=["local"], max_features=max_features).fit(container(X), y)
    for alpha, scores in zip(search.alphas_, search.path_scores_, strict=True):
        for (train, test), score in zip(cv.split(X, y), scores, strict=True):
            settings = {**search.best_params_, "alpha": alpha, "max_features": max_features}
            Z = nw.SDML(**settings).fit(X[train], y[train]).transform(X)
            assert vote_score(Z[train], y[train], Z[test], y[test]) == pytest.approx(
                score, abs=2e-3
            )


def test_it_finds_local_pairs_where_class_means_say_nothing():
    rng = np.random.default_rng(0)
    stripes = rng.integers(8, size=600)
    rows = rng.normal(size=(600, 4))
    rows[:, 0] = stripes + 0.1 * rows[:, 0]
    labels = (stripes + 1) // 2 % 2
    search, plain = (make().fit(rows[:300], labels[:300]) for make in (nw.SDMLCV, nw.SDML))
    assert search.best_params_["pairs"] == "local"
    assert search.score(rows[300:], labels[300:]) > plain.score(rows[300:], labels[300:]) + 0.05


def test_threads_and_dask_change_nothing(monkeypatch):
    da = pytest.importorskip("dask.array")
    monkeypatch.setattr("nearwise._learners.sdml_cv._VALIDATION_ROWS", 90)
    one, two = (nw.SDMLCV(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert_array_equal(one.components_, two.components_)
    lazy = nw.SDMLCV().fit(da.from_array(X, chunks=(50, -1)), y)
    assert_allclose(lazy.metric_.matrix(), one.metric_.matrix(), atol=1e-8)


def test_groups_own_priors_and_tuples():
    folds = list(GroupKFold(4).split(X, y, np.arange(len(y)) % 8))
    search = nw.SDMLCV(cv=folds, priors=["covariance", np.diag(1 / X.var(axis=0))]).fit(X, y)
    assert search.path_scores_.shape[1] == 4
    assert search.best_score_ > 0.95
    assert nw.SDMLCV().fit(X, sample_triplets(y, 400)).best_score_ > 0.9


@pytest.mark.parametrize(
    "bad",
    [
        *({"alphas": []}, {"alphas": 5}, {"alphas": [-1]}, {"strengths": [1]}, {"cv": 1}),
        *({"regularizations": [0]}, {"pairs": ["some"]}, {"cv": "five"}),
    ],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        nw.SDMLCV(**bad).fit(X, y)
