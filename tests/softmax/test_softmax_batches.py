"""Batches for many rows, and their check against the exact loss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.neighbors import KNeighborsClassifier

import nearwise as nw
from nearwise._objectives.softmax import Loss, SoftmaxObjective
from nearwise._objectives.softmax_batches import BatchObjective, make_batches
from nearwise.exceptions import DataWarning


def clusters(n):
    return make_classification(n, 12, n_informative=5, n_classes=3, random_state=0)


@pytest.mark.parametrize("seed", range(20))
def test_batches_cover_the_rows_and_keep_partners(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 2 ** rng.integers(2, 11, size=rng.integers(2, 200)))
    y, size = rng.permutation(np.repeat(np.arange(len(sizes)), sizes)), int(rng.integers(64, 500))
    batches = make_batches(y, size, rng)
    assert_array_equal(np.sort(np.concatenate(batches)), np.arange(len(y)))
    assert max(map(len, batches)) < 1.5 * size
    for rows in batches:
        assert (np.bincount(y[rows])[y[rows]] >= np.minimum(sizes[y[rows]], 8)).all()


@pytest.mark.parametrize("loss", [Loss(), Loss(floor=0.2), Loss("linear"), Loss("squared")])
def test_the_probe_gives_the_exact_loss(loss):
    X, labels = clusters(400)
    y = labels + X[:, 0] if loss.kind == "squared" else labels
    batches, L = make_batches(labels, 100, np.random.default_rng(0)), np.eye(12)[:5] / 2
    batched = BatchObjective(X, y, loss, batches, 1)
    exact = SoftmaxObjective(X, y, loss, dtype=np.float64)
    probed = batched.exact_losses(L, np.arange(400), np.array([1.0, 4.0])).sum(axis=1)
    assert_allclose(probed, [exact(L)[0], exact(2 * L)[0]])
    parts = [SoftmaxObjective(X[rows], y[rows], loss, dtype=np.float64)(L) for rows in batches]
    assert_allclose(batched(L)[1], sum(gradient for _, gradient in parts), atol=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [nw.LDM(), nw.LDM(3), nw.LDM(basis="features", solver="bound"), nw.NCA(), nw.MLKR(), nw.PGDM()],
    ids=repr,
)
def test_batches_classify_as_well_as_the_exact_fit(model):
    X, y = clusters(4000)

    def accuracy(**settings):
        Z = model.set_params(**settings).fit(X[:1200], y[:1200]).transform(X)
        return KNeighborsClassifier().fit(Z[:1200], y[:1200]).score(Z[1200:], y[1200:])

    assert accuracy(batch_size=400) > accuracy(batch_size=None) - 0.025


def test_many_rows_are_batched_alike_for_any_threads_and_container():
    X, y = clusters(5000)
    one = nw.LDM(n_jobs=1).fit(X, y)
    assert one.batch_size_ == 2048
    assert one.exact_gain_ > 0
    assert_array_equal(nw.LDM(n_jobs=3).fit(X, y).components_, one.components_)
    other = nw.LDM().fit(sparse.csr_array(X), y)
    assert_allclose(other.metric_.matrix(), one.metric_.matrix(), atol=1e-3)


def test_dask_gives_the_local_metric():
    da = pytest.importorskip("dask.array")
    X, y = clusters(900)
    local, lazy = (
        nw.LDM(batch_size=300).fit(rows, y).metric_.matrix()
        for rows in (X, da.from_array(X, chunks=(250, 6)))
    )
    assert_allclose(lazy, local, atol=1e-6)


def stripes(n, count):
    """Classes alternate finely along one column, and another column is a coarse hint."""
    rng = np.random.default_rng(0)
    stripe = rng.integers(count, size=n)
    y = stripe % 2
    return np.column_stack([stripe, y + rng.normal(size=n) / 2]), y


def test_misleading_batches_are_enlarged_or_reported(monkeypatch):
    X, y = stripes(1500, 100)
    settings = {"init": np.diag([1, 0.1]), "regularization": 0, "scale": False}
    with pytest.warns(DataWarning, match="Raise batch_size"):
        misled = nw.LDM(batch_size=64, **settings).fit(X, y)
    assert misled.exact_gain_ < 0
    monkeypatch.setattr("nearwise._learners.shared.softmax._EXACT_ROWS", 64)
    monkeypatch.setattr("nearwise._learners.shared.softmax._BATCH_ROWS", 64)
    mended = nw.LDM(**settings).fit(X, y)
    assert mended.batch_size_ == 1500
    assert mended.score(X, y) > 0.95
    M = misled.metric_.matrix()  # It is the start, up to a bandwidth.
    np.testing.assert_allclose(M / M[0, 0], np.diag([1, 0.01]), atol=1e-6)
