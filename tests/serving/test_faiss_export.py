import copy
import gc

import numpy as np
import pytest

import nearwise as nw
from nearwise.export import to_faiss

faiss = pytest.importorskip("faiss")
ROWS = np.random.default_rng(0).normal(size=(400, 4))
PLAIN = nw.Metric(np.eye(4))
ROUNDING = 3e-3  # FAISS expands each square in float32, which blurs rows that are not centred.


@pytest.mark.filterwarnings("error")
def test_faiss_finds_the_metrics_neighbours_from_raw_rows(case, assert_nearest, tmp_path):
    metric, X, queries = case
    made = to_faiss(metric, X[:100], path=tmp_path / "é.faiss")
    gc.collect()  # The index must keep its parts alive.
    for index in (made, faiss.read_index(str(tmp_path / "é.faiss"))):
        index.add(X[100:])
        squared, rows = index.search(queries, 5)
        assert_nearest(metric, X, queries, rows, np.sqrt(squared), rtol=ROUNDING)


@pytest.mark.parametrize(
    "kind",
    ["Flat", "HNSW16", "IVF4,Flat", "IDMap,Flat", "PCA4,Flat", "IVF2,SQ8,RFlat", "PCA4,IDMap,Flat"],
)
def test_ids_work_with_every_kind_of_index(kind):
    ids = 2**40 + np.arange(400)[::-1]
    index = to_faiss(nw.Covariance().fit(ROWS), ROWS, ids=ids, index=kind)
    assert index.search(ROWS[:9], 1)[1].ravel().tolist() == ids[:9].tolist()


def test_an_empty_index_can_be_trained_later_without_changing_the_metric():
    metric = nw.Metric(np.eye(4), center=np.ones(4), cosine=True)
    index = to_faiss(metric, index="IVF1,Flat")
    assert not index.is_trained
    index.train(ROWS)
    index.add(ROWS)
    expected = np.sort(metric.pairwise(ROWS[:3], ROWS, squared=True))[:, :4]
    np.testing.assert_allclose(index.search(ROWS[:3], 4)[0], expected, atol=1e-5)


def test_a_dask_array_of_unknown_length_is_read():
    lazy = pytest.importorskip("dask.array").from_array(ROWS, (90, 2))
    index = to_faiss(PLAIN, lazy[lazy[:, 0] > 0])
    np.testing.assert_allclose(index.index.reconstruct_n(), ROWS[ROWS[:, 0] > 0], rtol=1e-6)


def test_inner_products_are_cosines():
    index = to_faiss(nw.Metric(np.eye(4), cosine=True), ROWS, index=faiss.IndexFlatIP(4))
    np.testing.assert_allclose(index.search(ROWS[:3], 1)[0], 1, rtol=1e-5)


def test_what_float32_would_spoil_is_refused():
    with pytest.raises(ValueError, match="Column 2 lies near 1e"):
        to_faiss(nw.Covariance().fit(ROWS + np.array([0, 0, 1e9, 0])))
    with pytest.raises(ValueError, match="other neighbours"):
        to_faiss(PLAIN, ROWS + 1e9)
    with pytest.raises(ValueError, match="float32 cannot hold"):
        to_faiss(PLAIN, ROWS * 1e25)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"index": "Nonsense"}, "cannot build 'Nonsense'"),
        ({"index": "IVF1000,Flat"}, "cannot train this index on 400 rows: Number of training"),
        ({"index": "IDMap,Flat"}, "with ids"),
        ({"index": faiss.IndexFlatL2(3)}, "4 components"),
        ({"index": faiss.IndexFlatIP(4)}, "METRIC_L2"),
        ({"ids": np.arange(400) - 1}, "non-negative"),
        ({"ids": np.arange(400).astype(str)}, "integers"),
    ],
)
def test_bad_settings_leave_an_existing_file(settings, cause, tmp_path):
    (path := tmp_path / "index").write_text("before")
    with pytest.raises(ValueError, match=cause):
        to_faiss(PLAIN, ROWS, path=path, **settings)
    assert path.read_text() == "before"


def test_a_copy_searches_as_the_original_does(case, assert_nearest):
    metric, X, queries = case
    # FAISS cannot clone its own step that scales rows to length one.
    copied = (copy.deepcopy if metric.cosine else faiss.clone_index)(to_faiss(metric, X[:100]))
    copied.add(X[100:])
    squared, rows = copied.search(queries, 5)
    assert_nearest(metric, X, queries, rows, np.sqrt(squared), rtol=ROUNDING)


@pytest.mark.parametrize(("width", "offset"), [(4, 1e6), (1100, 20)])
def test_a_centre_keeps_the_digits_of_rows_far_from_zero(width, offset, assert_nearest):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(200, width)) + offset).astype(np.float32)
    metric = nw.Metric(rng.normal(size=(3, width)), center=X.mean(axis=0, dtype=float))
    squared, rows = faiss.clone_index(to_faiss(metric, X[9:])).search(X[:9], 5)
    assert_nearest(metric, X[9:], X[:9], rows, np.sqrt(squared), rtol=1e-3)
