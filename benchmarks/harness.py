"""What benchmarks share: clocks, memory, data, and tables that go into the docs."""

import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent


@dataclass
class Options:
    """The command's flags. `only` names parts or data sets; empty means all."""

    data: Path
    only: list[str] = field(default_factory=list)
    cache: Path | None = None

    def wants(self, name):
        return not self.only or name in self.only

    def cached(self, name, measure):
        """The result of `measure`, which the cache folder keeps between runs as JSON."""
        if self.cache is None:
            return measure()
        path = self.cache / f"{name}.json"
        if not path.exists():
            path.write_text(json.dumps(measure()))
        return json.loads(path.read_text())


@dataclass
class Table:
    """Rows of text for the place in docs/benchmarks that is marked with `name`."""

    name: str
    header: list[str]
    rows: list[list]

    def markdown(self):
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)

    def write(self):
        """Replace what stands between ``<!-- table:NAME -->`` and ``<!-- /table -->``."""
        place = re.compile(rf"(<!-- table:{re.escape(self.name)} -->).*?(<!-- /table -->)", re.S)
        for page in (ROOT / "docs").rglob("*.md"):
            text = page.read_text(encoding="utf-8")
            if place.search(text):
                text = place.sub(lambda m: f"{m[1]}\n\n{self.markdown()}\n\n{m[2]}", text)
                page.write_text(text, encoding="utf-8")
                return
        raise LookupError(f"No page under docs/ has the marker <!-- table:{self.name} -->.")


def timed(function, *, repeats=3, budget=5.0, clock=time.process_time):
    """The least time of up to `repeats` calls within `budget` seconds, and the last result.

    CPU time suits one thread, as other load hardly moves it. Threads need `time.perf_counter`.
    """
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = clock()
        result = function()
        times.append(clock() - start)
    return min(times), result


def _status(name):
    return 1024 * int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def peak_memory(function):
    """Bytes resident at the peak of a call: (beyond those before it, in all), and its result.

    Linux only. Call it through `isolated`, so that memory freed earlier cannot hide the peak.
    """
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    result = function()
    return _status("VmHWM") - before, _status("VmHWM"), result


def isolated(function, *args, threads=1):
    """Call a module-level `function` in a fresh interpreter. Arguments and result are JSON."""
    code = (
        f"import json, sys; from {function.__module__} import {function.__name__} as f; "
        "print(json.dumps(f(*json.loads(sys.argv[1]))))"
    )
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    command = [sys.executable, "-c", code, json.dumps(args, default=str)]
    output = subprocess.check_output(command, cwd=ROOT, env={**os.environ, **limits}, text=True)
    return json.loads(output.splitlines()[-1])


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))
