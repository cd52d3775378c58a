"""The tables of ``nearwise reproduce``. With --cache, its figures are left in that folder."""

import json
import tempfile
from pathlib import Path

from benchmarks.harness import Table
from nearwise._reproduce import EXPERIMENTS, reproduce

# The manual describes these in words, and leaves their tables to the command's own report.
LEFT_OUT = ("sdml-times", "sdml-images", "sdml-concentration")


def run(options):
    for name in filter(options.wants, EXPERIMENTS):
        with tempfile.TemporaryDirectory() as scratch:
            output = (options.cache or Path(scratch)) / "papers"
            reproduce(options.data, output, only=[name])
            results = json.loads((output / "results.json").read_text(encoding="utf-8"))
        for table in results[name]["tables"]:
            if table["name"] not in LEFT_OUT:
                yield Table(table["name"], table["header"], table["rows"])
