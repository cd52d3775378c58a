import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nearwise._learners.shared.streaming import Stream
from nearwise._objectives import scatter
from nearwise._objectives.scatter import class_scatters


def by_pairs(X, labels):
    """The similar and dissimilar scatters, from every pair."""
    i, j = np.triu_indices(len(X), 1)
    kept = (labels[i] >= 0) & (labels[j] >= 0)
    differences = (X[i].astype(float) - X[j].astype(float))[kept]
    same = (labels[i] == labels[j])[kept]
    return [(D.T @ D, len(D)) for D in (differences[same], differences[~same])]


def assert_matches_pairs(found, X, labels, tolerance=1e-11):
    (similar, n_similar), (dissimilar, n_dissimilar) = by_pairs(X, labels)
    size = np.abs(similar + dissimilar).max()
    assert_allclose(found.similar, similar, rtol=0, atol=tolerance * size)
    assert_allclose(found.dissimilar, dissimilar, rtol=0, atol=tolerance * size)
    assert (found.n_similar, found.n_dissimilar) == (n_similar, n_dissimilar)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 30), st.integers(1, 20))
def test_any_blocks_and_tiles_give_the_sums_over_pairs(seed, n_classes, block, tile):
    rng = np.random.default_rng(seed)
    labels = np.append(rng.integers(-1, n_classes, 90), [0, 0])
    X = rng.normal(size=(92, 4)) + labels[:, None]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scatter, "_BLOCK_ROWS", block)
        patch.setattr(scatter, "_TILE_CELLS", 0)
        patch.setattr(scatter, "_MIN_TILE_ROWS", tile)
        found = class_scatters(X, labels, n_jobs=2)
        assert_array_equal(found.similar, class_scatters(X, labels, n_jobs=1).similar)
    assert_matches_pairs(found, X, labels)
    assert_allclose(found.means, [X[labels == c].mean(axis=0) for c in found.classes], atol=1e-12)
    assert_allclose(found.spread, X[labels >= 0].std(axis=0))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int64", "float16", "float32", "bool"])
@pytest.mark.parametrize("kind", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_narrow_types_neither_wrap_nor_round(dtype, kind):
    if kind is sparse.csr_array and dtype == "float16":
        dtype = "float64"  # SciPy has no sparse float16.
    rng = np.random.default_rng(0)
    X = (rng.integers(0, 256, (80, 5)) * (rng.random((80, 5)) < 0.6)).astype(dtype)
    labels = rng.integers(0, 3, 80)
    assert_matches_pairs(class_scatters(kind(X), labels), X, labels)


def test_offsets_cost_no_more_digits_than_the_data_has(monkeypatch):
    monkeypatch.setattr(scatter, "_BLOCK_ROWS", 50)
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(300, 4)) + 1e9, rng.integers(0, 4, 300)
    X[:, 2] = 1e9 + 0.1
    found = class_scatters(X, labels)
    assert_matches_pairs(found, X, labels, tolerance=1e-7)
    assert not found.total[2].any()
    assert found.mean[2] == X[0, 2]


def test_overflow_is_refused():
    with np.errstate(all="ignore"), pytest.raises(ValueError, match="overflow"):
        class_scatters(np.array([[1e200], [-1e200]]))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(2, 30), st.integers(1, 40))
def test_a_stream_equals_one_pass(seed, n_classes, batch):
    rng = np.random.default_rng(seed)
    X, labels = rng.normal(size=(70, 5)) + 100, rng.integers(0, n_classes, 70)
    stream = Stream(by_class=True)
    for start in range(0, 70, batch):
        rows = slice(start, start + batch)
        stream.add(X[rows], *np.unique(labels[rows], return_inverse=True), n_jobs=1)
    assert_matches_pairs(stream.scatters(), X, labels)
