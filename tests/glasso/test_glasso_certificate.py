"""The gap of a sparse answer comes from ``M W − I``, and must prove as much as determinants do."""

import numpy as np
import pytest
from scipy import linalg

from nearwise._solvers.glasso.certificate import _is_dominant, _nonzeros, certify


def chain(d, correlation):
    """A correlation matrix, and its inverse, which has three diagonals."""
    W = linalg.toeplitz(correlation ** np.arange(d))
    M = np.triu(np.tril(np.linalg.inv(W), 1), -1)
    return (M + M.T) / 2, W


def gap_of(M, W):
    """The gap in a problem that has `W` on the face of its box wherever `M` is not zero."""
    P = W - 0.01 * np.sign(M)
    np.fill_diagonal(P, 1)
    return certify(P, np.full((1, len(P)), 0.01), M, W).gap


@pytest.mark.parametrize("d", [31, 64, 97])
@pytest.mark.parametrize("correlation", [0.3, 0.99999])  # The second is too singular for float32.
@pytest.mark.parametrize("error", [1e-5, 1e-4, 1e-2])
def test_the_gap_is_never_below_the_true_one_and_is_close_to_it(d, correlation, error):
    M, W = chain(d, correlation)
    M += np.diag(np.random.default_rng(d).uniform(0, error, d) / d**0.5)
    # LᵀM L has the eigenvalues of M W. Inverting W to find them would lose most of their digits.
    L = np.linalg.cholesky(W)
    e = linalg.eigvalsh(L.T @ M @ L) - 1
    expected = np.sum(e - np.log1p(e))
    rounding = 1e-15 * np.abs(M * W).sum()
    assert expected - rounding <= gap_of(M, W) <= expected * 1.01 + rounding


@pytest.mark.parametrize("correlation", [-0.6, -0.5 - 1e-9])
def test_a_pair_of_indefinite_inverses_is_not_certified(correlation):
    block = np.full((3, 3), correlation) + (1 - correlation) * np.eye(3)
    inverse = np.linalg.inv(block)
    W, M = (linalg.block_diag(A, A, np.eye(60)) for A in (block, (inverse + inverse.T) / 2))
    assert gap_of(M, W) == np.inf


@pytest.mark.parametrize("link", [0.0, 0.02])
def test_dominant_rows_cannot_hide_a_few_that_are_indefinite(link):
    M = np.eye(80)
    M[:3, :3] = np.full((3, 3), -0.499) + 1.499 * np.eye(3)  # Its least eigenvalue is 0.002.
    M[:3, 3:9] = M[3:9, :3] = link
    assert (np.linalg.eigvalsh(M)[0] > 0) == (link == 0)
    assert _is_dominant(M, *_nonzeros(M)[::2]) == (link == 0)
