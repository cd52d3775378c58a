import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import PCA

import nearwise as nw
from nearwise._core.linalg import dense
from nearwise.exceptions import TooLargeError


def sparse_matrix(d, per_row, seed=0):
    rng = np.random.default_rng(seed)
    A = sparse.random_array((d, d), density=min(1, per_row / d / 2), rng=rng)
    return sparse.csr_array(A + A.T + sparse.diags_array((A + A.T).sum(axis=1) + 1))


def example(kind, d, rng, **options):
    """A metric and its matrix."""
    if kind == "diagonal":
        weights = rng.random(d) * (np.arange(d) != 1)
        return nw.Metric.from_diagonal(weights, **options), np.diag(weights)
    if kind == "sparse":
        M = sparse_matrix(d, 2, rng.integers(100))
        return nw.Metric.from_matrix(M, **options), M.toarray()
    L = rng.normal(size=(max(1, d // 2), d))
    if kind == "factor":
        return nw.Metric(L, **options), L.T @ L
    return nw.Metric.from_matrix(L.T @ L, **options), L.T @ L


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(["factor", "matrix", "diagonal", "sparse"]),
    st.integers(1, 12),
    st.booleans(),
    st.booleans(),
    st.booleans(),
    st.integers(0, 2**20),
)
def test_every_route_gives_the_quadratic_form(kind, d, centred, cosine, as_sparse, seed):
    rng = np.random.default_rng(seed)
    center = rng.normal(size=d) if centred else None
    metric, M = example(kind, d, rng, center=center, cosine=cosine)
    X, Y = rng.normal(size=(2, 7, d))
    A, B = (rows - (center if centred else 0) for rows in (X, Y))
    if cosine:
        A, B = (R / np.sqrt(np.einsum("ij,jk,ik->i", R, M, R))[:, None] for R in (A, B))
    expected = np.array([[(a - b) @ M @ (a - b) for b in B] for a in A])
    if as_sparse:
        X, Y = sparse.csr_array(X), sparse.csc_matrix(Y)
    close = {"atol": 1e-7, "rtol": 1e-7}
    assert_allclose(metric.matrix(), M, **close)
    assert_allclose(metric.components.T @ metric.components, M, **close)
    assert_allclose(metric.pairwise(X, Y, squared=True), expected, **close)
    assert_allclose(cdist(metric.transform(X), metric.transform(Y)) ** 2, expected, **close)
    assert_allclose(metric.paired(X, Y) ** 2, np.diag(expected), **close)
    assert_allclose(metric.explain(X, Y).sum(axis=1), metric.paired(X, Y), **close)
    assert_allclose(metric.explain(X, Y, squared=True), (A - B) * ((A - B) @ M), **close)


@pytest.mark.parametrize(("d", "per_row"), [(900, 1), (900, 3), (200, 20)])
def test_sparse_factor_is_exact(d, per_row):
    M = sparse_matrix(d, per_row)
    metric = nw.Metric.from_matrix(M)
    assert_allclose(metric.components.T @ metric.components, M.toarray(), atol=1e-12)
    assert metric.is_sparse and metric.matrix(sparse=True).nnz == M.nnz


def test_a_wide_sparse_metric_is_never_dense(tmp_path):
    d = 300_000
    M = sparse.diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(d, d))
    X = sparse.random_array((5, d), density=1e-4, rng=np.random.default_rng(0))
    nw.Metric.from_matrix(M).save(tmp_path / "m")
    metric = nw.load(tmp_path / "m")
    Z = metric.transform(X)
    assert sparse.issparse(Z) and (tmp_path / "m").stat().st_size < 60 * d
    assert_allclose(metric.pairwise(X), cdist(dense(Z), dense(Z)))
    for too_large in (metric.matrix, lambda: metric.components):
        with pytest.raises(TooLargeError, match=r"720 GB.*sparse=True"):
            too_large()


@pytest.mark.parametrize("size", [1e-9, 1e9])
def test_factorising_has_no_absolute_tolerance(size):
    _, M = example("matrix", 6, np.random.default_rng(0))
    units = np.logspace(-8, 8, 6)
    for wanted in (size * M, size * M * np.outer(units, units)):
        assert_allclose(nw.Metric.from_matrix(wanted).matrix(), wanted, rtol=1e-9)


def test_offsets_and_duplicates_keep_their_digits():
    X = np.random.default_rng(0).normal(size=(20, 3)) + 1e9
    X[1] = X[0]
    X[2] = X[0] + 1e-5
    assert_allclose(nw.Metric(np.eye(3)).pairwise(X), cdist(X, X), rtol=1e-7)


def test_unsigned_rows_do_not_wrap():
    X = np.array([[0], [200]], np.uint8)
    assert nw.Metric([[1]]).paired(X, X[::-1]).tolist() == [200, 200]


def test_truncation_keeps_the_strongest_directions():
    rng = np.random.default_rng(0)
    L, X = rng.normal(size=(5, 5)), rng.normal(size=(50, 5)) * [1, 2, 3, 4, 5]
    values, vectors = np.linalg.eigh(L.T @ L)
    best = (vectors * values)[:, -2:] @ vectors[:, -2:].T
    assert_allclose(nw.Metric(L).truncate(2).matrix(), best)
    kept = nw.Metric(L).truncate(2, X).transform(X)
    assert_allclose(pdist(kept), pdist(PCA(2).fit_transform(X @ L.T)))
    wide = nw.Metric.from_diagonal(np.arange(600.0)).truncate(2)
    assert_allclose(np.diag(wide.matrix())[-3:], [0, 598, 599], atol=1e-6)


def test_columns_are_matched_by_name():
    metric = nw.Metric([[1, 0], [0, 10]], feature_names=["a", "b"])
    table = pd.DataFrame({"id": ["x", "y"], "b": [1, 2], "a": [2, 3]})
    assert metric.transform(table).tolist() == [[2, 10], [3, 20]]
    rows = table[["b", "a"]]
    assert_allclose(metric.explain(rows.iloc[0], rows.iloc[1], squared=True), [1, 100])
    with pytest.raises(ValueError, match="needs the column 'a'"):
        metric.transform(table[["b"]])


def test_a_metric_is_an_immutable_value():
    L = np.eye(2)
    metric = nw.Metric(L)
    L[0, 0] = 5
    copy = pickle.loads(pickle.dumps(metric))
    assert metric == copy == nw.Metric(np.eye(2)) != nw.Metric(L)
    assert len({metric, copy}) == 1
    with pytest.raises(ValueError, match="read-only"):
        copy.components[0, 0] = 2
    with pytest.raises(AttributeError):
        metric.center = np.zeros(2)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: nw.Metric([[np.nan]]), "NaN"),
        (lambda: nw.Metric([[1]], center=[1, 2]), "center"),
        (lambda: nw.Metric.from_matrix([[1, 2], [0, 1]]), "symmetric"),
        (lambda: nw.Metric.from_matrix([[1, 2], [2, 1]]), "semi-definite"),
        (lambda: nw.Metric.from_matrix(sparse.csr_array([[1, 2], [2, 1]])).components, "definite"),
        (lambda: nw.Metric.from_diagonal([1, -1]), "semi-definite"),
        (lambda: nw.Metric([[1]]).transform([["one"]]), "row 0, column 0"),
        (lambda: nw.Metric([[1]]).paired([[1]], [[1], [2]]), "pairwise"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_numpy_and_scipy_are_enough_to_apply_a_file(tmp_path):
    nw.Metric.from_matrix(sparse_matrix(4, 2)).save(tmp_path / "m")
    code = (
        "import sys; sys.modules.update(dict.fromkeys("
        "['sklearn', 'numba', 'pandas', 'threadpoolctl', 'joblib', 'typer']));"
        "import nearwise as nw; m = nw.load(sys.argv[1]); X = [[1, 2, 3, 4]] * 2;"
        "print(m.transform(X).shape, m.pairwise(X).sum())"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "m"], text=True)
    assert output.strip() == "(2, 4) 0.0"
