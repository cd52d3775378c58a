import io
import os
import pickle
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearwise as nw
from nearwise.io._cluster import local_cluster

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")


def lazy_rows(n_chunks, size, d=8, before_chunk=lambda at: None):
    """Rows and labels that the workers generate."""

    def chunk(block_id):
        before_chunk(block_id[0])
        rows = np.random.default_rng(block_id[0]).normal(size=(size, d)) + 1000
        rows[:, :2] += 2 * np.eye(3, 2)[np.arange(size) % 3]
        return rows

    X = da.map_blocks(chunk, chunks=((size,) * n_chunks, (d,)), meta=np.empty((0, 0)))
    return X, da.arange(n_chunks * size, chunks=size) % size % 3


def assert_as_local(learner, X, y, rtol):
    X, y = X.compute(scheduler="sync"), y.compute(scheduler="sync")
    local = type(learner)(**learner.get_params()).fit(X, y)
    assert_allclose(learner.metric_.pairwise(X[:30]), local.metric_.pairwise(X[:30]), rtol=rtol)


@pytest.fixture
def fetched(client, monkeypatch):
    """The number of rows of each matrix that reaches the client, however deep in a result."""
    sizes, gather = [], client.gather

    class Inspector(pickle.Pickler):
        def reducer_override(self, value):
            if isinstance(value, np.ndarray) and value.ndim == 2:
                sizes.append(len(value))
            return NotImplemented

    def counted(*arguments, **options):
        result = gather(*arguments, **options)
        Inspector(io.BytesIO()).dump(result)
        return result

    monkeypatch.setattr(client, "gather", counted)
    return sizes


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "settings", "size", "rtol"),
    [
        ("SDML", {}, 500, 1e-7),
        ("RCA", {}, 500, 1e-7),
        ("LDM", {"batch_size": 256, "max_iter": 4}, 500, 1e-3),
        ("AutoMetric", {}, 60, 1e-3),
    ],
)
def test_a_cluster_learns_the_local_metric_without_gathering_the_rows(
    fetched, monkeypatch, name, settings, size, rtol
):
    monkeypatch.setattr("nearwise._learners.shared.softmax_problem._SAMPLE_ROWS", 512)
    X, y = lazy_rows(10, size)
    learner = getattr(nw, name)(**settings).fit(X, y)
    assert 0 < sum(fetched) < len(X) / 3
    assert_as_local(learner, X, y, rtol)


def test_transform_stays_on_the_workers(fetched):
    X, y = lazy_rows(4, 300)
    local = X.compute(scheduler="sync")
    learner = nw.SDML(2).fit(local, y.compute(scheduler="sync"))
    Z = learner.transform(X)
    assert (Z.shape, fetched) == ((1200, 2), [])
    assert_allclose(Z.compute(), learner.transform(local))


def test_sdml_survives_a_worker_killed_in_the_pass(client, tmp_path):
    def die_once(at):
        if at == 5 and not (tmp_path / "died").exists():
            (tmp_path / "died").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)

    workers = set(client.run(os.getpid).values())
    learner = nw.SDML().fit(*lazy_rows(12, 300, before_chunk=die_once))
    assert int((tmp_path / "died").read_text()) in workers
    assert_as_local(learner, *lazy_rows(12, 300), rtol=1e-7)


def test_ldm_survives_losing_the_worker_that_holds_its_batches(client, monkeypatch):
    X, y = lazy_rows(4, 400)
    learner, killed = nw.LDM(batch_size=256), []

    def kill_at_second_step(step, value):
        if step == 2 and not killed:
            held = client.has_what()
            address = max(held, key=lambda worker: len(held[worker]))
            killed.append(len(held[address]))
            os.kill(client.run(os.getpid)[address], signal.SIGKILL)

    monkeypatch.setattr(learner, "_progress", lambda: kill_at_second_step)
    learner.fit(X, y)
    assert killed[0] > 0
    assert learner.n_iter_ > 2
    assert_as_local(learner, X, y, rtol=1e-3)


@pytest.mark.parametrize(("name", "rtol"), [("SDML", 1e-7), ("AutoMetric", 1e-3)])
def test_a_fit_survives_losing_the_worker_that_holds_its_rows(client, monkeypatch, name, rtol):
    from distributed import wait

    X, y = client.persist(lazy_rows(6, 60))
    wait([X, y])
    learner, lost = getattr(nw, name)(), []
    prepare = learner._prepare

    def kill_once_the_input_is_checked(*arguments):
        data = prepare(*arguments)
        holder = next(iter(client.who_has(X).values()))[0]
        lost.append(client.run(os.getpid)[holder])
        os.kill(lost[0], signal.SIGKILL)
        return data

    monkeypatch.setattr(learner, "_prepare", kill_once_the_input_is_checked)
    learner.fit(X, y)
    assert lost[0] not in client.run(os.getpid).values()
    assert_as_local(learner, *lazy_rows(6, 60), rtol=rtol)


def test_a_local_cluster_keeps_a_worker_that_is_slow_to_come_back():
    distributed = pytest.importorskip("distributed")
    # With so little patience every restart is too slow, as one on a swapping machine can be.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}),
        local_cluster(n_workers=1) as cluster,
        distributed.Client(cluster) as client,
    ):
        (first,) = client.run(os.getpid).values()
        os.kill(first, signal.SIGKILL)
        assert client.submit(os.getpid).result(timeout=60) != first
        assert len(cluster.workers) == 1  # A retired worker may still run one last task.
