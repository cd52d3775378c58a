import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import nearwise as nw


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_under_cosine_a_zero_row_is_as_far_as_an_orthogonal_one(form):
    metric = nw.Metric(np.eye(3), cosine=True)
    X = form(np.array([[1.0, 0, 0], [0, 0, 0], [0, 1, 0], [0, 0, 0]]))
    expected = np.sqrt(2) * np.array([0, 1, 1, 1])
    assert_allclose(metric.pairwise(X)[:2], [expected, expected[[1, 0, 1, 0]]])
    assert_allclose(metric.paired(X[[0] * 4], X), expected)
    assert_allclose(metric.explain(X[[0] * 4], X).sum(axis=1), expected)
