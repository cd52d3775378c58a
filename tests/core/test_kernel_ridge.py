"""The kernel ridge solve, against scikit-learn's and against refitting."""

from functools import partial

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import laplacian_kernel

from nearwise._solvers.kernel_ridge import KernelRidgeSystem, nystroem_coefficients

X, Y = np.split(np.random.default_rng(0).normal(size=(30, 5)), [3], axis=1)
K = laplacian_kernel(X)


def oracle(rows=slice(None)):
    return KernelRidge(alpha=0.1, kernel="laplacian").fit(X[rows], Y[rows])


def test_both_solves_give_scikit_learns_coefficients():
    exact = KernelRidgeSystem(partial(np.triu, K), 0.1).solve(Y)
    np.testing.assert_allclose(exact, oracle().dual_coef_)
    nystroem = nystroem_coefficients(partial(laplacian_kernel, Y=X), X, X, Y, 0.1)
    np.testing.assert_allclose(nystroem, exact, atol=1e-4)


@pytest.mark.parametrize("group_size", [1, 4])
def test_held_out_residuals_are_those_of_a_refit(group_size):
    groups = np.arange(30) // group_size
    system = KernelRidgeSystem(K.copy, 0.1)
    found = system.held_out_residuals(system.solve(Y), 20, groups[20:] if group_size > 1 else None)
    refitted = [Y[i] - oracle(groups != groups[i]).predict(X[[i]])[0] for i in range(20, 30)]
    np.testing.assert_allclose(found, refitted)


def test_jitter_mends_a_singular_kernel_but_not_a_negative_one():
    ones = np.ones((3, 3))
    np.testing.assert_allclose(ones @ KernelRidgeSystem(ones.copy, 0).solve(ones), 1, atol=1e-3)
    with pytest.raises(ValueError, match="overflowed"):
        KernelRidgeSystem((-9 * ones).copy, 0)
