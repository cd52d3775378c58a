"""AutoMetric on tables that hold more than numbers, and the shaped numbers that it uses there."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors

import nearwise as nw
from nearwise._selection import auto, mixed
from nearwise.tables._encoder import encode_for_learning
from nearwise.tables._rows import as_table
from nearwise.tables._target import Target


def waves(n, seed):
    """A quantity that rises and falls along each of four skewed columns."""
    rng = np.random.default_rng(seed)
    hidden = rng.uniform(size=(n, 4))
    table = pd.DataFrame(np.exp(5 * hidden), columns=list("abcd"))
    table["shop"] = rng.choice(["north", "south", "east"], n)
    return table, np.cos(3 * np.pi * hidden).sum(axis=1) + 0.1 * rng.normal(size=n)


def shaped(values, y):
    encoder = nw.TableEncoder(kinds={"x": "shaped"})
    return encode_for_learning(encoder, as_table({"x": values}), Target.of(y))


def r2(learner):
    (X, y), (X_new, y_new) = waves(400, 0), waves(400, 1)
    vote = KNeighborsRegressor(10).fit(learner.fit(X, y).transform(X), y)
    return vote.score(learner.transform(X_new), y_new)


def test_a_shape_is_the_rank_and_a_ridge_fit_on_ramps():
    rng = np.random.default_rng(0)
    x = rng.integers(8, size=500) ** 2.0
    y = np.sin(x) + rng.normal(size=500)
    encoding = shaped(x, y).encoding
    assert encoding.feature_names == ("x", "x (rank)", "x (effect 1)")
    value, rank, effect = encoding.features(as_table({"x": x}))[0].T
    assert_array_equal(value, x)
    assert_allclose(rank, (rankdata(x) - 0.5) / 500)
    steps = (x[:, None] > np.unique(x)[:-1]).astype(float)
    within = np.clip(y, *np.quantile(y, [0.005, 0.995]))
    y = within + within.std() * np.arctan((y - within) / within.std())
    expected = Ridge(30).fit(steps, (y - y.mean()) / y.std()).predict(steps)
    assert_allclose(effect, expected, atol=1e-10)


def test_no_row_is_learned_from_with_its_own_label_in_its_effect():
    rng, seen, hidden = np.random.default_rng(0), [], []
    for _ in range(20):
        x, y = rng.normal(size=(2, 200))
        encoded = shaped(x, y)
        seen.append(np.corrcoef(encoded.encoding.features(as_table({"x": x}))[0][:, -1], y)[0, 1])
        hidden.append(np.corrcoef(encoded.features[:, -1], y)[0, 1])
    assert np.mean(seen) > 0.1 > 0.03 > np.mean(hidden)


def test_shapes_let_a_linear_metric_follow_a_curve(monkeypatch):
    with_shapes = r2(nw.AutoMetric())
    monkeypatch.setattr(mixed, "_MOST_SHAPED", 0)
    assert with_shapes > 0.75 and r2(nw.AutoMetric()) < 0.5


def test_a_table_of_numbers_keeps_its_columns_and_the_metric_of_its_array():
    X, y = waves(200, 0)
    X = X.drop(columns="shop")
    metric = nw.AutoMetric().fit(X, y).metric_
    assert metric.feature_names == tuple("abcd")
    expected = nw.AutoMetric().fit(X.to_numpy(), y).metric_.matrix()
    assert_allclose(metric.matrix(), expected, atol=1e-3 * abs(expected).max())


def test_neighbours_also_agree_in_a_column_that_the_label_ignores(monkeypatch):
    X, _ = waves(600, 0)

    def same_shop():
        Z = nw.AutoMetric().fit_transform(X, np.log(X["a"] * X["b"]))
        found = NearestNeighbors(n_neighbors=5).fit(Z).kneighbors(return_distance=False)
        return np.mean(X["shop"].to_numpy()[found] == X[["shop"]].to_numpy())

    with_likeness = same_shop()
    monkeypatch.setattr(auto, "_BASELINE_WEIGHT_IN_TABLES", 0)
    assert with_likeness > same_shop() + 0.1


@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_a_shaped_metric_with_blanks_and_unlabelled_rows_is_saved_whole(n_classes, tmp_path):
    X, y = waves(240, 0)
    X.loc[::9, "a"], X["flag"] = np.nan, np.arange(240) % 2
    labels = np.where(np.arange(240) % 7 == 0, -1, pd.qcut(y, n_classes, labels=False))
    learner = nw.AutoMetric().fit(X, labels, unlabeled=-1)
    assert {"a=(blank)", "a (rank)", "a (effect 1)"} <= set(learner.metric_.feature_names)
    assert "flag (rank)" not in learner.metric_.feature_names
    learner.metric_.save(tmp_path / "m.metric")
    loaded = nw.load(tmp_path / "m.metric")
    assert_array_equal(loaded.transform(X), learner.transform(X))
    assert loaded.why(X[:1], X[1:2]).columns == tuple(X.columns)
    assert loaded.info["leaderboard"][0]["loss"] == learner.leaderboard_[0]["loss"]
