"""Odd rows, with planted faults; and the map."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier

import nearwise as nw
from nearwise._group import layout, odd


@pytest.fixture
def houses():
    rng = np.random.default_rng(0)
    area = rng.uniform(40, 240, 300).round()
    table = {"area": area, "price": (area * rng.normal(3000, 60, 300)).round(-3)}
    return pd.DataFrame(
        table | {"age": rng.integers(80, size=300), "roof": rng.choice(["tile", "slate"], 300)}
    )


def test_a_clean_table_has_none(houses):
    found = nw.odd_rows(houses)
    assert len(found.positions) == len(found.to_frame()) == 0
    assert np.median(found.oddness) == pytest.approx(1)


def test_ordinary_cells_that_never_go_together(houses):
    houses.loc[7, ["area", "price"]] = 80, 600_000
    found = nw.odd_rows(houses, ids=[f"H{i}" for i in range(300)])
    assert found.to_frame()["row"].to_list() == ["H7"]
    reason = found.reason(7)
    assert "area 80 (similar rows: " in reason or "price 600,000 (similar rows: " in reason
    assert "age" not in reason and "roof" not in reason


@pytest.mark.filterwarnings("ignore:Wild values")
def test_a_wild_value_is_found_though_the_metric_tames_it_and_ignores_its_column(houses):
    houses.loc[[3, 4, 5], "age"] = 9999  # The same slip, so they are each other's neighbours.
    metric = nw.Baseline(encoder=nw.TableEncoder(weights={"age": 0})).fit(houses).metric_
    found = nw.odd_rows(houses, metric)
    assert sorted(found.positions) == [3, 4, 5]
    assert found.reason(3).startswith("age 9999 (similar rows: ")


def test_a_scrambled_and_a_doubled_sample_among_thousands_of_genes():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 4, 2000) + rng.normal(size=(60, 3)) @ rng.normal(0, 0.1, (3, 2000))
    X += rng.normal(0, 0.2, X.shape)
    X[10], X[20] = rng.permutation(X[10]), 2 * X[20]
    found = nw.odd_rows(X)
    assert sorted(found.positions) == [10, 20]
    assert found.reason(10).startswith("many columns, such as x")


def test_rows_beyond_the_reference_are_scored_alike(houses, monkeypatch):
    monkeypatch.setattr(odd, "_REFERENCE_ROWS", 100)
    houses.loc[[7, 8, 9], "price"] = [1_200_000, 1_500_000, 1_900_000]
    assert sorted(nw.odd_rows(houses).positions) == [7, 8, 9]


@pytest.mark.parametrize("X", [np.zeros((30, 2)), np.eye(2), sparse.eye_array(300).tocsr()])
def test_rows_that_are_all_equally_far_apart_are_equally_ordinary(X):
    assert nw.odd_rows(X).oddness == pytest.approx(1)


def test_the_map_keeps_neighbours_under_the_metric(monkeypatch):
    monkeypatch.setattr(layout, "_LANDMARKS", 100)
    X, y = make_blobs(300, 4, centers=4, random_state=0)
    noisy = np.c_[X, 100 * np.random.default_rng(0).normal(size=(300, 3))]
    places = nw.map_coordinates(noisy, nw.Metric(np.eye(7)[:4]))
    assert trustworthiness(X, places) > 0.93
    assert KNeighborsClassifier(1).fit(places[::2], y[::2]).score(places[1::2], y[1::2]) == 1
