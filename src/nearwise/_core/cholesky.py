"""Cholesky factors, in float32 or float64, while other threads go on working.

SciPy's Python wrappers of LAPACK hold the GIL, and NumPy's convert everything to float64. So these
functions call the same routines through SciPy's Cython interface.
"""

import ctypes
import functools
from typing import Any

import numpy as np

_PREFIXES = {np.dtype(np.float32): "s", np.dtype(np.float64): "d"}


def factorise(A: np.ndarray) -> np.ndarray:
    """The lower triangular L of ``A = L Lᵀ``. Only the upper triangle of `A` is read.

    `A` may be overwritten. If it is not positive definite, `LinAlgError` is raised.
    """
    L, n = _square(A.T), len(A)
    _checked("potrf", L.dtype, b"L", n, L, n)
    # That left the other triangle as it was, so set it to zero.
    zero = np.zeros(1, L.dtype)
    _call("laset", L.dtype, b"U", n - 1, n - 1, zero, zero, L[:, 1:], n)
    return L


def solve(L: np.ndarray, B: np.ndarray) -> np.ndarray:
    """``(L Lᵀ)⁻¹ B``, for a matrix `B`, in the precision of `L`."""
    L, n = _square(L), len(L)
    if B.ndim != 2 or len(B) != n:
        raise ValueError(f"Expected a matrix of {n} rows, not the shape {B.shape}.")
    X = np.array(B, L.dtype, order="F")
    _checked("potrs", L.dtype, b"L", n, X.shape[1], L, n, X, n)
    return X


def invert(L: np.ndarray) -> np.ndarray:
    """The inverse of a lower triangular `L`, which may be overwritten."""
    L, n = _square(L), len(L)
    _checked("trtri", L.dtype, b"L", b"N", n, L, n)
    return L


def _square(A: np.ndarray) -> np.ndarray:
    """LAPACK trusts the sizes that it is told, so a wrong shape must stop here."""
    if A.ndim != 2 or not A.shape[0] == A.shape[1] > 0:
        raise ValueError(f"Expected a square matrix, not the shape {A.shape}.")
    return np.require(A, requirements=["F_CONTIGUOUS", "ALIGNED", "WRITEABLE"])


def _checked(name: str, dtype: np.dtype, *arguments: Any) -> None:
    """Call a routine whose last argument reports a failure."""
    failed = np.zeros(1, np.intc)
    _call(name, dtype, *arguments, failed)
    if failed[0]:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")


def _call(name: str, dtype: np.dtype, *arguments: Any) -> None:
    """Fortran takes every argument by its address."""
    _routine(_PREFIXES[dtype] + name)(*map(_address, arguments))


def _address(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    return ctypes.byref(ctypes.c_int(argument)) if isinstance(argument, int) else argument


@functools.cache
def _routine(name: str) -> Any:
    from numba.extending import get_cython_function_address

    return ctypes.CFUNCTYPE(None)(get_cython_function_address("scipy.linalg.cython_lapack", name))
