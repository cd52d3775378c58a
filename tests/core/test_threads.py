import threading
from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import nearwise as nw
from nearwise._core import blocks
from nearwise._core.blocks import map_blocks, thread_count
from nearwise._learners.shared.base import MetricLearner


def blas_threads():
    """NumPy's and SciPy's. Other tests load packages that bring their own."""
    ours = [found for found in threadpool_info() if "scipy_openblas" in found["filepath"]]
    return {found["num_threads"] for found in ours} or pytest.skip("BLAS is not the wheels' own.")


class Probe(MetricLearner):
    def __init__(self, n_jobs=None, fail=False):
        self.n_jobs = n_jobs
        self.fail = fail

    def _learn(self, data):
        if self.fail:
            raise ArithmeticError
        self.seen_ = blas_threads(), thread_count(None)
        self.inner_ = map_blocks(lambda _: (threading.get_ident(), thread_count(None)), "ab", None)
        return nw.Metric(np.eye(4))


@pytest.mark.parametrize(("n_jobs", "threads"), [(None, 2), (1, 1), (3, 3)])
def test_a_fit_moves_the_threads_from_blas_to_blocks_and_back(n_jobs, threads):
    X, y = np.eye(4), [0, 0, 1, 1]
    with threadpool_limits(2):
        probe = Probe(n_jobs).fit(X, y)
        assert probe.seen_ == ({1}, threads)
        for worker, nested in probe.inner_:
            assert nested == 1 and (worker == threading.get_ident()) == (threads == 1)
        with pytest.raises(ArithmeticError):
            Probe(n_jobs, fail=True).fit(X, y)
        assert blas_threads() == {2} and thread_count(None) == 2


def test_another_package_with_a_serial_blas_takes_no_threads_away(monkeypatch):
    libraries = [SimpleNamespace(num_threads=count) for count in (4, 1)]
    monkeypatch.setattr(blocks, "_blas", lambda: SimpleNamespace(lib_controllers=libraries))
    assert thread_count(None) == 4


def test_a_blas_that_cannot_be_seen_leaves_the_count_to_the_environment(monkeypatch):
    monkeypatch.setattr(blocks, "_blas", lambda: SimpleNamespace(lib_controllers=[]))
    monkeypatch.setenv("OMP_NUM_THREADS", "37")
    assert thread_count(None) == 37
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert thread_count(None) == thread_count(-1)
