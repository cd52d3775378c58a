"""Rows under a cosine metric, which lie on the unit sphere unless they are zero."""

from typing import Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.linalg import squared_norms


def with_pole(Z: Any) -> Any:
    """Unit rows with one more column, in which a row of zeros is 1.

    At the sphere's centre such a row would be nearer to every query than most true matches are.
    On an axis of its own, it is orthogonal to all the others.
    """
    pole = (squared_norms(Z) == 0)[:, None]
    return (
        sparse.hstack([Z, sparse.csr_array(pole)], "csr")
        if sparse.issparse(Z)
        else np.hstack([Z, pole])
    )
