"""Cholesky factors, in float32 or float64, while other threads go on working.

SciPy's Python wrappers of LAPACK hold the GIL, and NumPy's convert everything to float64. So these
functions call the same routines through SciPy's Cython interface.
"""

import ctypes
import functools
from typing import Any

import numpy as np

from nearwise._core.blocks import map_blocks, row_slices

_PREFIXES = {np.dtype(np.float32): "s", np.dtype(np.float64): "d"}
# A matrix with more rows than the first is factorised in panels of so many columns, which threads
# share. Wider panels multiply faster, and leave more work that only one thread can do.
_MOST_WHOLE, _PANEL = 1600, 256


def factorise(A: np.ndarray) -> np.ndarray:
    """The lower triangular L of ``A = L Lᵀ``. Only the upper triangle of `A` is read.

    `A` may be overwritten. If it is not positive definite, `LinAlgError` is raised.
    """
    L, n = _square(A.T), len(A)
    panels = row_slices(n, n if n <= _MOST_WHOLE else _PANEL)
    for done, panel in enumerate(panels, 1):
        _checked("potrf", L.dtype, b"L", panel.stop - panel.start, L[panel, panel], n)
        if later := panels[done:]:
            map_blocks(functools.partial(_divide, L, panel), later, None)
            map_blocks(functools.partial(_subtract, L, panel), later, None)
    # That left the other triangle as it was, so set it to zero.
    zero = np.zeros(1, L.dtype)
    _call("laset", L.dtype, b"U", n - 1, n - 1, zero, zero, L[:, 1:], n)
    return L


def _divide(L: np.ndarray, panel: slice, rows: slice) -> None:
    """Finish some `rows` of a `panel` whose block on the diagonal is factorised."""
    block, one, n = L[rows, panel], np.ones(1, L.dtype), len(L)
    _call("trsm", L.dtype, b"R", b"L", b"T", b"N", *block.shape, one, L[panel, panel], n, block, n)


def _subtract(L: np.ndarray, panel: slice, columns: slice) -> None:
    """Take a finished `panel`'s share out of some later `columns`, from the diagonal down."""
    source, target, n = L[columns.start :, panel], L[columns.start :, columns], len(L)
    one, sizes = np.ones(1, L.dtype), (*target.shape, source.shape[1])
    _call("gemm", L.dtype, b"N", b"T", *sizes, -one, source, n, source, n, one, target, n)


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
    return A if A.flags.f_contiguous and A.flags.behaved else np.array(A, order="F")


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

    library = "blas" if name[1:] in ("trsm", "gemm") else "lapack"
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None)(address)
