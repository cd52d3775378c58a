import lightgbm
import numpy as np
import pytest

from nearwise._predict.tree_arrays import TreeArrays


@pytest.mark.parametrize(("n_classes", "n_categories"), [(1, 0), (1, 2), (4, 2)])
def test_the_scores_are_lightgbms_to_the_last_bit(n_classes, n_categories):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, [70, 3], (2000, 2)), rng.normal(size=(2000, 3)).round(1)].astype("f4")
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.3, 2000)
    settings = {"verbose": -1, "min_data_per_group": 5, "num_leaves": 12, "num_threads": 1}
    if n_classes > 1:  # The last class has no rows, so its trees are a single leaf.
        settings |= {"objective": "multiclass", "num_class": n_classes}
        y = np.digitize(y, [-1, 1])
    data = lightgbm.Dataset(X, y, categorical_feature=list(range(n_categories)), params=settings)
    booster = lightgbm.train(settings, data, 15)
    X[:50, :2] += 40  # Categories that no tree has seen.
    expected = booster.predict(X, raw_score=True, num_threads=1).reshape(len(X), -1)
    np.testing.assert_array_equal(TreeArrays.of(booster.model_to_string()).scores(X), expected)
