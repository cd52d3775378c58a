"""Fit a peer library in another interpreter, on one thread, under a CPU-time cap.

metric-learn and PyLMNN need older versions of scikit-learn than nearwise does, so each gets an
environment of its own, named by a variable:

``NEARWISE_PEER_PYTHON``
    metric-learn 0.7.0, scikit-learn 1.5.2 and mlpack.
``NEARWISE_OLD_PEER_PYTHON``
    metric-learn 0.7.0, scikit-learn 1.2.2, NumPy 1 and PyLMNN.
``NEARWISE_PEER_CACHE``
    Optional: a folder that keeps finished fits between runs on the same machine.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

CAP_SECONDS = 40.0
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True)
class PeerFit:
    """CPU seconds of one fit, and its map. A capped or failed fit has no ``components``."""

    seconds: float
    components: np.ndarray | None = None
    capped: bool = False
    error: str | None = None


def peer_python(old: bool = False) -> str | None:
    """The interpreter of a peer environment, or None where it is not set up."""
    return os.environ.get("NEARWISE_OLD_PEER_PYTHON" if old else "NEARWISE_PEER_PYTHON") or None


def fit_peer(
    estimator: str,
    params: dict[str, Any],
    *arrays: np.ndarray,
    cap: float = CAP_SECONDS,
    old: bool = False,
) -> PeerFit:
    """Time ``estimator(**params).fit(*arrays)``, where ``estimator`` reads ``"module:Name"``."""
    python = peer_python(old)
    if python is None:
        raise RuntimeError(f"No environment is set for {estimator}: see benchmarks/peers.py.")
    job = json.dumps({"estimator": estimator, "params": params, "cap": cap}, sort_keys=True)
    cached = _cache_path(f"{job}{old}", arrays)
    if cached is not None and cached.exists():
        return _read(cached)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.json").write_text(job)
        np.savez(folder / "job.npz", *arrays)
        worker = Path(__file__).with_name("peer_worker.py")
        # -I keeps this checkout and PYTHONPATH out of the peer's imports.
        command = [python, "-I", str(worker), name]
        done = subprocess.run(command, env=os.environ | _ONE_THREAD, capture_output=True, text=True)
        result = folder / "result.npz"
        if done.returncode == -signal.SIGPROF:
            np.savez(result, seconds=cap, capped=True)
        elif done.returncode:
            raise RuntimeError(f"{estimator} could not be run by {python}:\n{done.stderr[-2000:]}")
        if cached is not None:
            cached.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(result, cached)
        return _read(result)


def _cache_path(job: str, arrays: tuple[np.ndarray, ...]) -> Path | None:
    folder = os.environ.get("NEARWISE_PEER_CACHE")
    if not folder:
        return None
    digest = hashlib.sha256(job.encode())
    for array in arrays:
        digest.update(np.asarray(array, dtype=np.float32).tobytes())
    return Path(folder) / f"{digest.hexdigest()[:24]}.npz"


def _read(path: Path) -> PeerFit:
    with np.load(path) as saved:
        return PeerFit(
            seconds=float(saved["seconds"]),
            components=saved.get("components"),
            capped="capped" in saved,
            error=str(saved["error"]) if "error" in saved else None,
        )
