"""Run every benchmark, or those named. Each is a module here whose ``run`` yields tables."""

import argparse
import importlib
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.harness import Options


def main():
    files = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    known = [file.stem for file in files if "\ndef run(" in file.read_text(encoding="utf-8")]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(known)}")
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--only", nargs="+", default=[], help="parts or data sets to run")
    parser.add_argument("--cache", type=Path, help="a folder that keeps slow results between runs")
    parser.add_argument("--write", action="store_true", help="put the tables into the docs")
    flags = parser.parse_args()
    if unknown := sorted(set(flags.names) - set(known)):
        parser.error(f"no benchmark named {', '.join(unknown)}; choose from {', '.join(known)}")
    if flags.cache:
        flags.cache.mkdir(parents=True, exist_ok=True)
    options = Options(flags.data.resolve(), flags.only, flags.cache and flags.cache.resolve())
    for name in flags.names or known:
        module = importlib.import_module(f"benchmarks.{name}")
        importlib.import_module("sklearn.neighbors")  # Limits reach only loaded libraries.
        with threadpool_limits(1):
            for table in module.run(options):
                print(f"\n{table.name}\n{table.markdown()}", flush=True)
                if flags.write:
                    table.write()


if __name__ == "__main__":
    main()
