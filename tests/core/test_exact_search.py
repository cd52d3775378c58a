import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nearwise._core import exact
from nearwise._core.exact import Reference
from nearwise._core.nearest import nearest


@pytest.fixture(autouse=True)
def compiled_loops(monkeypatch):
    """Searches use the compiled loops, even if no earlier test has loaded them."""
    monkeypatch.setattr(exact._NUMBA, "can_wait", lambda seconds: False)


def direct(queries, rows, k, allowed=True):
    """Every distance from its differences, then a stable sort."""
    squared = ((queries[:, None].astype(float) - rows) ** 2).sum(axis=2)
    squared = np.where(allowed, squared, np.inf)
    order = np.argsort(squared, axis=1, kind="stable")[:, :k]
    squared = np.take_along_axis(squared, order, axis=1)
    return np.where(np.isfinite(squared), order, -1), squared


def hard_rows(kind, rng, n=1500, d=5):
    X = rng.normal(size=(n, d))
    if kind == "far groups":
        X[:, 0] += 1e4 * (np.arange(n) // 150)
    elif kind == "a shell":  # The distances from its centre differ far below float32's precision.
        X *= (1 + 1e-10 * rng.normal(size=(n, 1))) / np.linalg.norm(X, axis=1, keepdims=True)
        X[:40] = 1e-11 * rng.normal(size=(40, d))
    elif kind == "ties":
        X = (X > 0) * 1.0
    elif kind == "copies":
        X = X[np.arange(n) % 2]
    elif kind == "all sizes":
        X *= 10.0 ** rng.integers(-40, 40, (n, 1))
        X[:40] = X[40:80] * (1 + rng.normal(size=(40, d)))
    elif kind == "approaching":
        X[:, 0] += np.linspace(300, 0, n)
        X[:40] = rng.normal(size=(40, d))
    return {"offset": X + 1e9, "tiny": X * 1e-100, "huge": X * 1e100}.get(kind, X)


KINDS = [
    "plain",
    "far groups",
    "a shell",
    "ties",
    "copies",
    "approaching",
    "offset",
    "tiny",
    "huge",
]


@pytest.mark.parametrize("form", ["float32", "packed", "sparse"])
@pytest.mark.parametrize("kind", [*KINDS, "all sizes"])
def test_the_result_is_that_of_measuring_every_row(kind, form, monkeypatch):
    monkeypatch.setattr(exact, "_WIDEST", 256)
    rng = np.random.default_rng(0)
    queries, rows = np.split(hard_rows(kind, rng), [40])
    reference = Reference.of(
        sparse.csr_array(rows) if form == "sparse" else rows, packed=form == "packed"
    )
    for n, k, share in [(1, 1, 1), (3, 7, 0.5), (17, 65, 1), (40, 10, 0.005), (9, 1460, 1)]:
        allowed = rng.random((n, len(rows))) < share
        found = reference.search(queries[:n], k, lambda i, j, a=allowed: a[i, j].copy(), n_jobs=2)
        indices, squared = direct(queries[:n], rows, k, allowed)
        assert_allclose(found.squared, squared, rtol=1e-14)
        # These have rows so nearly tied that the order of a float64 sum decides between them.
        if kind not in ("all sizes", "a shell"):
            assert_array_equal(found.indices, indices)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("kind", [*KINDS, "all sizes"])
def test_a_search_without_numba_gives_the_same_bits(kind, packed, monkeypatch):
    rng = np.random.default_rng(0)
    for d, k, share, dtype in [(3, 1, 1, "f8"), (8, 30, 0.5, "f8"), (23, 400, 0.9, "f4")]:
        X = hard_rows(kind, rng, 400, d)
        queries, rows = np.split(X.astype(dtype) if abs(X).max() < 1e30 else X, [12])
        allowed = rng.random((12, len(rows))) < share
        results = []
        for waits in (False, True):
            monkeypatch.setattr(exact._NUMBA, "can_wait", lambda seconds, waits=waits: waits)
            found = Reference.of(rows, packed=packed).search(
                queries, k, lambda i, j, a=allowed: a[i, j].copy()
            )
            results.append([*found, exact.pair_distances(queries, rows, found.pairs())])
        for compiled, plain in zip(*results, strict=True):
            assert_array_equal(plain, compiled)


@pytest.mark.parametrize("d", [1, 2, 7, 128, 3001])
def test_packed_products_keep_within_their_stated_error(d):
    from nearwise._core.kernels import packed

    rng = np.random.default_rng(d)
    X = rng.normal(size=(45, d)) * 10.0 ** rng.integers(-9, 9, (45, 1))
    X[0], X[1], X[2] = 1, -1, np.eye(1, d)  # The largest sums, and the largest entry.
    norms = (X**2).sum(axis=1)
    single = X.astype(np.float32), norms.astype(np.float32)
    queries, rows = (np.zeros(exact.packed_shape(45, d, size), np.int16) for size in (1, 16))
    packed.pack(*single, queries), packed.pack(*single, rows)
    products = packed.multiply(queries, single[1], rows, single[1])[:, :45]
    assert (abs(products + 2 * X @ X.T) <= d**0.5 / exact.STEPS * (norms[:, None] + norms)).all()


@pytest.mark.parametrize("n", [30, 700])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("only", [False, True])
def test_labels_pass_rows_over_in_small_and_large_searches(n, dtype, only):
    rng = np.random.default_rng(1)
    X, labels = rng.integers(0, 5, (n, 3)).astype(dtype), rng.integers(0, 3, n) * 256
    found = nearest(X, X, 12, exclude=(labels, labels), only=only)
    indices, squared = direct(X, X, 12, (labels[:, None] == labels) == only)
    assert_array_equal(found.indices, indices)
    assert_array_equal(found.squared, squared)


@pytest.mark.parametrize("packed", [False, True])
def test_few_rows_are_measured_beyond_those_returned(packed, monkeypatch):
    measured, measure = [], exact.pair_distances

    def counting(queries, rows, pairs):
        measured.append(len(pairs))
        return measure(queries, rows, pairs)

    monkeypatch.setattr(exact, "pair_distances", counting)
    X = np.random.default_rng(2).normal(size=(20_000, 16)) + 1e6
    Reference.of(X, packed=packed).search(X[:100], 10)
    assert 1000 <= sum(measured) < 1500
