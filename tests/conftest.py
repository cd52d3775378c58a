import gc
import os
import sys

import pytest

# The suite runs a process on every core. The idle threads of BLAS and OpenMP must then sleep, as
# spinning takes time from the other processes. Both libraries read these when they are loaded.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# Many tests start Python anew. Without bytecode, each would compile every library that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# The imported libraries are a million objects, which every full collection would search.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def embedding_cache(tmp_path_factory, monkeypatch, request):
    """Each test gets an empty cache of embeddings, and leaves the user's own alone."""
    folder = tmp_path_factory.getbasetemp() / "caches" / str(abs(hash(request.node.nodeid)))
    monkeypatch.setenv("NEARWISE_CACHE", str(folder))
    return folder


def fetched(name, file):
    hub = pytest.importorskip("huggingface_hub", reason="needs the extra 'models'")
    try:
        hub.hf_hub_download(name, file)
    except Exception as error:
        pytest.skip(f"{name} cannot be fetched here: {type(error).__name__}")
    return name


@pytest.fixture(scope="session")
def minilm():
    """The name of a real text model, which is fetched once."""
    return fetched("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture(scope="session")
def dinov2():
    """The name of a real picture model, which is fetched once."""
    return fetched("facebook/dinov2-small", "model.safetensors")


@pytest.fixture
def photos(tmp_path):
    """photos/: the direction of the stripes is the class, and their colours are noise."""
    import numpy as np
    from PIL import Image

    rng, (down, across) = np.random.default_rng(0), np.mgrid[:48, :64]
    for label, axis in {"flat": down, "slanted": down + across, "upright": across}.items():
        (tmp_path / "photos" / label).mkdir(parents=True)
        for i in range(16):
            stripes = 6 * np.sin(axis / rng.uniform(1.2, 3))[..., None]
            blotches = Image.fromarray(rng.integers(20, 235, (2, 2, 3), np.uint8)).resize((64, 48))
            picture = Image.fromarray((np.asarray(blotches) + stripes).clip(0, 255).astype("u1"))
            picture.save(tmp_path / "photos" / label / f"{i}.png")
    return tmp_path / "photos"
