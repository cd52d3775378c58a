import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import nearwise as nw
from nearwise._index import part, updates

PLAIN = nw.Metric(np.eye(1))
LINE = np.array([[0.0], [1], [3], [7]])


@pytest.mark.parametrize("form", ["table", "array", "sparse", "approximate"])
def test_any_run_of_changes_agrees_with_a_dictionary(form, tmp_path, monkeypatch):
    if form == "approximate":
        pytest.importorskip("faiss")
    monkeypatch.setattr(part, "SMALL", 8)
    monkeypatch.setattr(updates, "SMALL", 8)
    rng, weights = np.random.default_rng(0), np.ones(600 if form == "sparse" else 3)
    names = [f"x{j}" for j in range(len(weights))]

    def metric():
        return nw.Metric.from_diagonal(weights**2, feature_names=names)

    def given(X):
        if form == "sparse":
            return sparse.csr_array(X)
        return pd.DataFrame(X, columns=names) if form == "table" else X

    def new(n):
        return np.pad(rng.integers(0, 4, (n, 3)) * 1.0, ((0, 0), (0, len(weights) - 3)))

    held = {f"r{i}": row for i, row in enumerate(new(150))}
    first = given(np.array([*held.values()]))
    index = nw.NeighborIndex(metric(), first, ids=list(held), approximate=form == "approximate")
    for step in range(40):
        ids = [f"r{i}" for i in rng.choice(400, rng.choice([1, 5, 90]), replace=False)]
        gone = [id_ for id_ in ids if held.pop(id_, None) is not None]
        if step % 3:
            held |= dict(zip(ids, rows := new(len(ids)), strict=True))
            index.add(given(rows), ids=ids, replace=True)
        else:
            index.remove(gone)
        if step % 11 == 10:
            weights[:3] = rng.integers(1, 4, 3)
            index.reembed(metric())
        if step % 4 == 0:
            index.save(tmp_path / "saved")
            index = nw.NeighborIndex.load(tmp_path / "saved")
        X, queries = np.array([*held.values()]), new(3)
        distances = cdist(queries * weights, X * weights)
        found = index.search(given(queries), 6, effort=10**4)
        assert index.ids.tolist() == list(held)
        assert_array_equal(found.ids, np.array([*held])[distances.argsort(kind="stable")[:, :6]])
        assert_allclose(found.distances, np.sort(distances)[:, :6])
    assert_array_equal(metric().pairwise(index.rows(list(held)[::-1]), X[::-1]).diagonal(), 0)


def test_adding_rows_leaves_the_others_where_they_are(monkeypatch):
    prepared, prepare = [], part.Reference.of
    index = nw.NeighborIndex(PLAIN, np.arange(50_000.0)[:, None])
    monkeypatch.setattr(
        part.Reference, "of", lambda rows, **kw: prepared.append(len(rows)) or prepare(rows, **kw)
    )
    for _ in range(100):
        index.add(np.zeros((600, 1)))
    assert sum(prepared) < 4 * 60_000
    assert len(index._store.parts) < 12


def test_numbers_are_never_given_out_twice():
    index = nw.NeighborIndex(PLAIN, LINE).remove([3, 0]).add([[9.0]])
    assert index.ids.tolist() == [1, 2, 4]
    assert index.remove(index.ids).search(LINE).ids.shape == (4, 0)
    assert index.search().ids.shape == (0, 0)
    assert index.add(LINE[:1]).ids.tolist() == [5]
    assert nw.NeighborIndex(PLAIN, LINE, ids=range(1, 5)).add(LINE[:1]).ids[-1] == 5


@pytest.mark.parametrize(
    "ids",
    [
        np.array([2**63 + 1, 2**63 + 2], np.uint64),
        [-1, 2**70],
        [7, "7"],
        [0.1, 1.0],
        [True, False],
        [b"a\0", b"a"],
        [(1, "a"), (1, ("b", 2))],
        [uuid.UUID(int=1), decimal.Decimal("1.10")],
        [datetime.date(2024, 1, 2), datetime.datetime(2024, 1, 2, 3, tzinfo=datetime.UTC)],
        np.array([1, 2], "datetime64[ns]"),
        pd.Series(pd.to_datetime(["2024-01-02", "2024-01-03"]).as_unit("ns")),
    ],
)
def test_ids_of_any_type_come_back_as_given(ids, tmp_path):
    index = nw.NeighborIndex(PLAIN, LINE[:2], ids=ids)
    index.save(tmp_path / "saved")
    expected = ids.tolist() if getattr(ids, "dtype", None) == np.uint64 else list(ids)
    for each in (index, nw.NeighborIndex.load(tmp_path / "saved")):
        found = each.search(LINE[:1]).ids[0].tolist()
        assert found == expected
        assert all(isinstance(a, type(b)) for a, b in zip(expected, found, strict=True))
        assert each.remove(ids[:1]).ids.tolist() == expected[1:]


@pytest.mark.parametrize(
    ("ids", "absent"),
    [
        (np.arange(300)[::-1] * 3, [1, 1.5, -3, 10**4, 2**70, "3", None, np.nan]),
        ([f'é"{i}\0' for i in range(300)], ['é"1', 'é"299\0x', "", "~" * 99, 1, None]),
    ],
)
def test_a_saved_index_finds_an_id_without_reading_the_others(ids, absent, tmp_path, monkeypatch):
    nw.NeighborIndex(PLAIN, np.arange(300.0)[:, None], ids=ids).save(tmp_path / "saved")
    index = nw.NeighborIndex.load(tmp_path / "saved")
    with monkeypatch.context() as patch:
        patch.setattr("nearwise._index.ids._positions_of", pytest.fail)
        assert index.rows(ids[::-1]).matrix[:, 0].tolist() == list(range(300))[::-1]
        assert index.search(ids=ids[:1], n_neighbors=1).ids.tolist() == [[ids[1]]]
    assert [id_ for id_ in [*absent, ids[7]] if id_ in index] == [ids[7]]


def test_the_index_keeps_its_own_copy_and_takes_rows_in_either_form():
    frame = pd.DataFrame({"a": [0.0, 1], "b": [5.0, 6], "id": [10, 11]})
    matrix, metric = np.array([[2.0, 7]]), nw.Metric(np.eye(2), feature_names=["a", "b"])
    index = nw.NeighborIndex(metric, frame, ids="id").add(matrix, ids=[12])
    other = nw.NeighborIndex(metric, matrix).add(frame)
    frame.loc[0, "a"], matrix[0, 0] = 99, 99
    assert index.rows().frame.rows() == [(0, 5, 10), (1, 6, 11), (2, 7, None)]
    assert other.rows().matrix.tolist() == [[2, 7], [0, 5], [1, 6]]
    assert index.add(frame[:1].assign(id=13)).ids.tolist() == [10, 11, 12, 13]


def test_a_new_metric_may_use_columns_that_the_old_did_not():
    frame = pd.DataFrame({"a": [0.0, 1, 9], "pay": ["1.800,25", "600,50", "1.850"]})
    index = nw.NeighborIndex(nw.Metric([[1]], feature_names=["a"]), frame)
    index.add(pd.DataFrame({"a": [5.0], "pay": [1801.125]}))
    assert index.search(ids=[0]).ids.tolist() == [[1, 3, 2]]
    with pytest.raises(ValueError, match="'other'"):
        index.reembed(nw.Metric([[1]], feature_names=["other"]))
    index.reembed(nw.Baseline("euclidean").fit(frame[["pay"]]))
    assert_allclose(index.search(ids=[0]).distances, [[0.875, 49.75, 1199.75]])


def test_a_column_that_is_spelled_otherwise_is_still_the_same_column():
    metric = nw.Baseline("euclidean").fit(pd.DataFrame({"lot size": [0.0, 9]})).metric_
    index = nw.NeighborIndex(metric, {"lot size": [0.0, 9], "city": ["Ely", "Ayr"]})
    index.add({"Lot_Size": [2.0], "CITY": ["Ely"]}).reembed(metric)
    assert index.search(ids=[0], n_neighbors=1, where="city = 'Ely'").distances.tolist() == [[2]]


def test_a_lone_text_or_path_is_a_row_under_the_metrics_name(photos, monkeypatch):
    texts = pd.DataFrame({"note": [f"{word} in the garden" for word in ("oak", "elm", "ash")]})
    index = nw.NeighborIndex(metric := nw.Baseline().fit(texts), texts).add(["elm and oak"])
    assert index.reembed(metric).search("elm and oak", 1).ids.tolist() == [[3]]
    monkeypatch.chdir(photos)
    pictures = pd.DataFrame({"photo": [f"flat/{i}.png" for i in range(5)]})
    index = nw.NeighborIndex(metric := nw.Baseline().fit(pictures), pictures)
    index.add(["upright/0.png"])
    monkeypatch.chdir(photos.parent)
    assert index.reembed(metric).search(photos / "upright/0.png", 1).ids.tolist() == [[5]]


def test_dask_rows_are_searched_but_not_kept():
    array = pytest.importorskip("dask.array")
    index = nw.NeighborIndex(PLAIN, array.from_array(LINE, chunks=2))
    assert index.search(array.from_array(LINE[2:3]), 2).ids.tolist() == [[2, 1]]
    with pytest.raises(ValueError, match="did not keep"):
        index.reembed(PLAIN)
    assert len(nw.NeighborIndex(PLAIN, LINE).add(array.from_array(LINE)).rows()) == 8
