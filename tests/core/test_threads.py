import gc
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import nearwise as nw
from nearwise._core import blocks, linalg
from nearwise._core.blocks import block_threads, iter_blocks, map_blocks, thread_count
from nearwise._core.threads import give_way, in_turns, once_for_all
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
        self.inner_ = map_blocks(lambda _: (blas_threads(), thread_count(None)), "ab", None)
        return nw.Metric(np.eye(4))


@pytest.mark.parametrize(("n_jobs", "threads"), [(None, 2), (1, 1), (3, 3)])
def test_a_fit_moves_the_threads_from_blas_to_blocks_and_back(n_jobs, threads):
    gc.collect()  # An earlier test's traceback may still hold blocks that were left half done.
    X, y = np.eye(4), [0, 0, 1, 1]
    with threadpool_limits(2):
        probe = Probe(n_jobs).fit(X, y)
        assert probe.seen_ == ({1}, threads)
        assert probe.inner_ == [({1}, threads)] * 2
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


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_nested_blocks_come_in_order_and_use_no_more_threads_than_given(threads):
    workers = set()

    def leaf(pair):
        workers.add(threading.get_ident())
        time.sleep(1e-4)
        return pair

    def branch(i):
        return map_blocks(leaf, [(i, j) for j in range(7 * i)], None)

    with block_threads(threads):
        found = map_blocks(branch, range(9), None)
    assert found == [[(i, j) for j in range(7 * i)] for i in range(9)]
    assert len(workers) <= threads


@pytest.mark.parametrize("busy", [0, 1])
def test_a_thread_that_has_finished_helps_the_other_with_its_inner_blocks(busy):
    both_here = threading.Barrier(2, timeout=60)

    def branch(i):
        both_here.wait()
        return map_blocks(lambda _: both_here.wait(), "ab", None) if i == busy else []

    with block_threads(2):
        assert sorted(map_blocks(branch, range(2), None)[busy]) == [0, 1]


def test_a_thread_that_needs_a_shared_value_helps_to_compute_it():
    both_here, results, computed = threading.Barrier(2, timeout=60), {}, []

    def compute():
        computed.append(True)
        return map_blocks(lambda _: both_here.wait(), "ab", None)

    def branch(_):
        both_here.wait()
        return once_for_all(results, "value", compute, 2)

    with block_threads(2):
        first, second = map_blocks(branch, range(2), None)
    assert first is second and sorted(first) == [0, 1] and len(computed) == 1


def test_all_who_need_a_shared_value_get_its_error():
    results = {}
    for compute in (lambda: 1 / 0, lambda: 1):
        with pytest.raises(ZeroDivisionError):
            once_for_all(results, "value", compute, 2)


def test_an_error_stops_the_blocks_and_leaves_none_running():
    begun, ended = [], []

    def block(i):
        if i == 3:
            raise KeyError(i)
        begun.append(i)
        time.sleep(1e-3)
        ended.append(i)

    with pytest.raises(KeyError):
        list(iter_blocks(block, range(1000), 3))
    assert len(ended) == len(begun) < 20


def test_items_in_turns_all_advance_and_never_exceed_the_threads():
    begun, running, counts = set(), set(), []

    def item(number):
        begun.add(number)
        deadline = time.monotonic() + 10
        # None ends until all have begun, so two threads must make room for the third.
        while len(begun) < 3 and time.monotonic() < deadline:
            give_way()
        for _ in range(5):
            running.add(number)
            time.sleep(0.002)
            counts.append(len(running))
            running.remove(number)
            give_way()
        return number, time.monotonic() < deadline

    assert in_turns(item, range(3), 2) == [(0, True), (1, True), (2, True)]
    assert max(counts) <= 2
    with pytest.raises(ZeroDivisionError):
        in_turns(lambda number: 1 / (number - 1), range(3), 2)


def test_shared_products_are_numpys(monkeypatch):
    monkeypatch.setattr(linalg, "_SHARED_WORK", 0)
    monkeypatch.setattr(linalg, "_STRIP_ROWS", 8)
    A, B = np.split(np.random.default_rng(0).normal(size=(37, 30)), [25], axis=1)
    with block_threads(2):
        np.testing.assert_allclose(linalg.product(A.T, B), A.T @ B, atol=1e-12)
        np.testing.assert_allclose(linalg.gram(A), A.T @ A, atol=1e-12)
