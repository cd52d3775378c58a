import numpy as np
import pytest

from nearwise._core import cholesky
from nearwise._core.blocks import block_threads


def covariance(n, dtype):
    X = np.random.default_rng(n).normal(size=(3 * n, n))
    return (X.T @ X / len(X) + 0.1 * np.eye(n)).astype(dtype)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n", [1, 2, 7, 150])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_factors_solutions_and_inverses_are_numpys(n, dtype, tolerance, order):
    A, B = covariance(n, dtype), np.random.default_rng(0).normal(size=(n, 3))
    upper = np.where(np.tri(n, k=-1, dtype=bool), np.nan, A)
    L = cholesky.factorise(np.array(upper, order=order))
    np.testing.assert_allclose(L, np.linalg.cholesky(A), atol=tolerance)
    before = B.copy()
    solved = cholesky.solve(L, B)
    np.testing.assert_allclose(solved, np.linalg.solve(A, B), atol=10 * tolerance)
    np.testing.assert_array_equal(B, before)
    corner = L[n // 2 :, n // 2 :]
    expected = np.linalg.inv(corner)
    np.testing.assert_allclose(cholesky.invert(corner), expected, atol=tolerance)
    assert L.dtype == solved.dtype == dtype


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_panels_give_numpys_factor_and_the_same_bits_on_any_threads(monkeypatch, dtype, tolerance):
    monkeypatch.setattr(cholesky, "_MOST_WHOLE", 0)
    monkeypatch.setattr(cholesky, "_PANEL", 16)
    A, factors = covariance(75, dtype), []
    for threads in (1, 3):
        with block_threads(threads):
            factors.append(cholesky.factorise(np.where(np.tri(75, k=-1, dtype=bool), np.nan, A)))
    np.testing.assert_allclose(factors[0], np.linalg.cholesky(A), atol=tolerance)
    np.testing.assert_array_equal(*factors)
    A[70, 70] = 0
    with pytest.raises(np.linalg.LinAlgError):
        cholesky.factorise(A)


def test_a_read_only_matrix_is_left_alone():
    A = covariance(5, np.float64)
    A.flags.writeable = False
    L = cholesky.factorise(A)
    np.testing.assert_allclose(L @ L.T, A)


def test_an_indefinite_matrix_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        cholesky.factorise(np.array([[1.0, 2.0], [2.0, 1.0]]))


def test_wrong_shapes_never_reach_lapack():
    for A in (np.ones((2, 3)), np.ones(4), np.ones((0, 0))):
        with pytest.raises(ValueError, match="square"):
            cholesky.factorise(A)
    with pytest.raises(ValueError, match="3 rows"):
        cholesky.solve(np.eye(3), np.ones((2, 1)))
