"""Using a saved file imports nothing that learns, and answers as the loaded libraries do."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parent.parent / "fixtures"
PREDICTORS = FIXTURES / "predictor-3"
HEAVY = [
    *("sklearn", "pandas", "numba", "lightgbm", "sqlglot"),
    *("scipy", "scipy.linalg", "scipy.optimize", "scipy.special", "scipy.stats"),
    *("nearwise._learners", "nearwise._selection", "nearwise._predict.fitting"),
]
# The commands share a process, so each one's list holds what the earlier ones imported too.
SCRIPT = f"""
import contextlib, io, json, sys
from nearwise._cli.main import main
for line in json.loads(sys.argv[1]):
    out = io.TextIOWrapper(io.BytesIO(), 'utf-8', write_through=True)
    with contextlib.redirect_stdout(out), contextlib.suppress(SystemExit):
        main(line)
    print(json.dumps([out.buffer.getvalue().decode(), [n for n in {HEAVY} if n in sys.modules]]))
"""


@pytest.mark.usefixtures("fitted")
def test_saved_files_are_used_without_heavy_libraries(run, tmp_path):
    import lightgbm  # noqa: F401  The answers in this process are then the library's own.

    run("index p.metric plants.csv -o p.index")
    price, kind, text, new = (
        str(PREDICTORS / name)
        for name in ("price.predictor", "kind.predictor", "text.predictor", "new.csv")
    )
    allowed = [
        (["search", "p.index", "plants.csv", "--why"], []),
        (["predict", price, new], []),
        (["predict", kind, new, "--report", "kinds.html"], []),
        (["inspect", price], []),
        (["search", "p.index", "--where", "soil = query.soil"], ["sqlglot"]),
        (["predict", price, new, "--where", "sold < query.sold", "--grids", "g.csv"], ["sqlglot"]),
        (["predict", text, new], ["sqlglot", "scipy"]),  # Words are counted in sparse arrays.
    ]
    lines = json.dumps([line for line, _ in allowed])
    done = subprocess.run([sys.executable, "-c", SCRIPT, lines], capture_output=True, text=True)
    results = list(map(json.loads, done.stdout.splitlines()))
    assert len(results) == len(allowed), done.stderr
    for (line, libraries), (out, imported) in zip(allowed, results, strict=True):
        assert imported == libraries, line
        assert len(list(csv.reader(io.StringIO(out)))) > 3
        assert out == run("", *line).out
