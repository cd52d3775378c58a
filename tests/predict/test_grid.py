"""Adjustment grids and pushes, against tables whose true effects are known."""

import numpy as np
import pandas as pd
import pytest

import nearwise as nw


def sales(n, seed):
    """Rows, prices, and what each cell truly adds to its price."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "area": rng.normal(120, 30, n).round(),
            "age": rng.integers(0, 80, n),
            "district": rng.choice(["harbour", "hill", "mill", "park"], n),
            "garage": rng.choice(["yes", "no"], n),
            "junk": rng.normal(size=n).round(2),
        }
    )
    premiums = X.district.map({"harbour": 0, "hill": 20_000, "mill": 45_000, "park": -15_000})
    parts = [1500 * X.area, -30_000 * np.log1p(X.age / 20), premiums, 15_000 * (X.garage == "yes")]
    effects = np.column_stack([*parts, np.zeros(n)])
    return X, 100_000 + effects.sum(axis=1) + rng.normal(0, 6000, n), effects


@pytest.fixture(scope="module")
def model():
    return nw.NeighborRegressor().fit(*sales(400, 0)[:2])


def test_the_grid_adds_up_to_the_prediction(model):
    (X, y, _), (new, truth, _) = sales(400, 0), sales(200, 1)
    grid, predictions = model.explain(new), model.predict(new)
    assert grid.columns == tuple(X.columns)
    assert (grid.weights >= 0).all()
    np.testing.assert_allclose(grid.weights.sum(axis=1), 1)
    np.testing.assert_allclose(grid.adjusted, y[grid.rows] + grid.adjustments.sum(-1))
    np.testing.assert_allclose((grid.weights * grid.adjusted).sum(-1) + grid.remainder, predictions)
    among = (grid.adjusted.min(axis=1) <= predictions) & (predictions <= grid.adjusted.max(axis=1))
    assert among.mean() > 0.97
    assert np.median(np.abs(grid.remainder)) < np.median(np.abs(predictions - truth)) / 3
    # Only the last comparable ever gives way, and only where the nearest five miss the answer.
    nearest = model.kneighbors(new, 10, return_distance=False)
    assert (grid.rows[:, :4] == nearest[:, :4]).all()
    assert (grid.rows[:, 4:] == nearest[:, 4:]).any(axis=1).all()
    swapped = grid.rows[:, 4] != nearest[:, 4]
    sides = np.sign(grid.adjusted - predictions[:, None])[swapped]
    assert swapped.any()
    assert (sides[:, :4] == -sides[:, 4:]).all()


@pytest.mark.parametrize("where", [None, "district <> query.district AND garage <> query.garage"])
def test_adjustments_are_near_the_true_effects_and_equal_cells_get_none(model, where):
    (X, _, effects), (new, _, new_effects) = sales(400, 0), sales(100, 1)
    grid = model.explain(new, where=where)
    truth = new_effects[:, None] - effects[grid.rows]
    assert np.abs(grid.adjustments - truth).sum() < 0.15 * np.abs(truth).sum()
    equal = new.to_numpy()[:, None] == X.to_numpy()[grid.rows]
    assert equal.any()
    assert not grid.adjustments[equal].any()


def test_a_filter_chooses_the_nearest_rows_that_pass(model):
    X, new = sales(400, 0)[0], sales(20, 1)[0]
    grid = model.explain(new, 2, where="district = 'hill' AND age >= query.age - 30")
    passes = (X.district == "hill").to_numpy() & (
        X.age.to_numpy() >= new.age.to_numpy()[:, None] - 30
    )
    distances = np.where(passes, model.metric_.pairwise(new, X), np.inf)
    assert (grid.rows == distances.argsort()[:, :2]).all()
    np.testing.assert_array_equal(grid.predictions, model.predict(new))


@pytest.mark.parametrize("count", [0, 2])
def test_a_grid_with_too_few_comparables_still_adds_up(model, count):
    X, new = sales(400, 0)[0], sales(2, 1)[0]
    grid = model.explain(new, where=f"junk > {X.junk.nlargest(count + 1).min()}")
    assert grid.found.sum(axis=1).tolist() == [count] * 2 == [len(grid.table(q)) for q in (0, 1)]
    total = (grid.weights * grid.adjusted).sum(-1) + grid.remainder
    np.testing.assert_allclose(total, model.predict(new))
    assert ("no row qualifies" in repr(grid)) == (count == 0)


def test_pushes_add_up_from_the_base_rate_and_follow_the_true_causes(classifier, patients):
    (_, y, _), new = patients(600, 0), patients(60, 1)[0]
    found = classifier.explain(new)
    np.testing.assert_allclose(found.base_rates, [np.mean(y == "ill"), np.mean(y == "well")])
    total = found.base_rates + found.pushes.sum(axis=1)
    np.testing.assert_allclose(total, classifier.predict_proba(new), atol=1e-12)
    to_ill = found.pushes[..., 0]
    assert np.corrcoef(to_ill[:, 0], new[:, 0])[0, 1] > 0.9
    assert np.corrcoef(to_ill[:, 1], new[:, 1] > 0.5)[0, 1] > 0.85
    assert np.abs(to_ill[:, 2:]).mean() < np.abs(to_ill[:, :2]).mean() / 8


def test_each_class_has_its_own_nearest_cases(classifier, patients):
    (X, y, _), new = patients(600, 0), patients(10, 1)[0]
    distances = np.where(y == "ill", classifier.metric_.pairwise(new, X), np.inf)
    assert (classifier.explain(new, 2).of_class("ill").rows == distances.argsort()[:, :2]).all()
    with pytest.raises(ValueError, match="no class 'dead'"):
        classifier.explain(new).of_class("dead")


def test_a_comparables_cells_are_shown_as_they_were_typed():
    rows = {"items": [i // 2 for i in range(30)], "on_offer": [f"{i * 7 % 40}%" for i in range(30)]}
    model = nw.NeighborClassifier().fit(rows, ["few"] * 15 + ["many"] * 15)
    shown = model.explain({"items": [3], "on_offer": ["22%"]}).table()
    assert all(cell.endswith("%") for cell in shown["on_offer"])
