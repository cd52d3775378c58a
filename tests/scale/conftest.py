import pytest


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback."""
    pytest.importorskip("distributed")
    from nearwise.io._cluster import local_cluster

    with local_cluster(n_workers=2) as started:
        yield started


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster) as connected:
        connected.wait_for_workers(2, timeout=120)
        yield connected
