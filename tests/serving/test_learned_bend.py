"""A metric that AutoMetric has bent, on a table, in each place where a metric is used."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearwise as nw
from nearwise.export import to_faiss, to_onnx, to_pgvector


@pytest.fixture(scope="module")
def bent(tmp_path_factory):
    """The metric as it comes back from its file, its training rows, and new rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(340, 6)).astype(np.float32).astype(float)
    table = pd.DataFrame(X, columns=list("abcdef")).assign(shop=rng.choice(["east", "west"], 340))
    table.loc[[5, 310], "c"] = np.nan
    y = X[:, 0] * X[:, 1] + X[:, 3] * X[:, 4]
    path = tmp_path_factory.mktemp("bent") / "m.metric"
    nw.AutoMetric(linear=False).fit(table[:300], y[:300]).metric_.save(path)
    metric = nw.load(path)
    assert not metric.linear
    return metric, table[:300], table[300:]


def test_a_saved_index_finds_its_neighbours(bent, assert_nearest, tmp_path):
    metric, table, new = bent
    nw.NeighborIndex(metric, table).save(tmp_path / "rows.index")
    found = nw.NeighborIndex.load(tmp_path / "rows.index").search(new, 5)
    assert_nearest(metric, table, new, found.ids, found.distances)


def test_a_distance_is_explained_by_the_columns_that_differ(bent):
    metric, _, new = bent
    shares = metric.why(new, new.assign(a=new.a + 1, shop="east")).shares
    assert shares.shape == new.shape
    assert_allclose(shares[:, 0] + shares[:, -1], 1)
    assert ((shares[:, -1] > 0) == (new.shop == "west")).all()


@pytest.mark.parametrize(("dtype", "atol"), [("float32", 1e-3), ("float64", 1e-5)])
def test_onnx_takes_the_tables_own_columns(bent, dtype, atol):
    runtime = pytest.importorskip("onnxruntime")
    metric, table, new = bent
    rows = pd.concat([table, new])  # A training row lies on a bump's tip, where rounding tells.
    inputs = {name: rows[name].to_numpy(object if name == "shop" else dtype) for name in rows}
    model = to_onnx(metric, dtype=dtype, encode=True)
    (Z,) = runtime.InferenceSession(model.SerializeToString()).run(None, inputs)
    assert_allclose(Z, metric.transform(rows), atol=atol)


def test_postgres_finds_its_neighbours(bent, assert_nearest, postgres):
    import psycopg

    metric, table, new = bent
    with psycopg.connect(**postgres, dbname="postgres") as connection:
        with connection.transaction(force_rollback=True):
            found = to_pgvector(metric, table, connection, "bent").search(new, 5, effort=300)
        assert_nearest(metric, table, new, found.ids, found.distances)


@pytest.mark.parametrize("use", [to_faiss, nw.Metric.matrix, lambda m: nw.plot.matrix(m)])
def test_what_needs_a_matrix_names_the_remedy(bent, use):
    with pytest.raises(ValueError, match="linear=True"):
        use(bent[0])
