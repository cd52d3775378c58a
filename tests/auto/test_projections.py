import numpy as np
import pytest
from scipy import sparse

from nearwise._selection.projections import _leading_axes


@pytest.mark.parametrize("shape", [(90, 60), (60, 90)])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("rank", [3, 60])
def test_the_leading_axes_are_those_of_a_full_svd(shape, layout, rank):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape))
    Z = left[:, :rank] * 0.8 ** np.arange(rank) @ right[:rank]
    axes = _leading_axes(layout(Z.astype(np.float32)), 5)
    assert len(axes) == min(rank, 5)
    np.testing.assert_allclose(np.abs(axes @ right[: len(axes)].T), np.eye(len(axes)), atol=1e-3)
