"""Fit one peer estimator and save its linear map. Runs in the peer's own interpreter.

Usage: ``python peer_worker.py FOLDER``, where FOLDER holds ``job.json`` and ``job.npz``.
Only NumPy and the peer are imported here: that environment has no nearwise.
"""

import importlib
import json
import signal
import sys
import time
import warnings
from pathlib import Path

import numpy as np


def _fit(target, params, arrays):
    if callable(getattr(target, "fit", None)):
        return target(**params).fit(*arrays).components_
    # mlpack's bindings are functions.
    return target(input_=arrays[0].copy(), labels=arrays[1], **params)["output"].T


def main(folder):
    job = json.loads((folder / "job.json").read_text())
    with np.load(folder / "job.npz") as saved:
        arrays = [saved[f"arr_{i}"] for i in range(len(saved.files))]
    warnings.simplefilter("ignore")
    module, name = job["estimator"].split(":")
    target = getattr(importlib.import_module(module), name)
    # SIGPROF counts CPU time, and its default action also ends compiled loops.
    # While it is armed the process clock ticks coarsely, so the one thread is timed instead.
    signal.setitimer(signal.ITIMER_PROF, job["cap"])
    times, result = [], {}
    try:
        # Quick fits are repeated, so that the peer is not charged for its first-call costs.
        while len(times) < 5 and sum(times) < 0.5:
            start = time.thread_time()
            result["components"] = _fit(target, job["params"], arrays)
            times.append(time.thread_time() - start)
        result["seconds"] = min(times)
    except Exception as error:
        result = {"error": type(error).__name__, "seconds": time.thread_time() - start}
    signal.setitimer(signal.ITIMER_PROF, 0)
    np.savez(folder / "result.npz", **result)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
