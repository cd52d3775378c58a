"""Every ```python block of the manual runs. A page's blocks share one namespace."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.S | re.M)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES = [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Padding makes a traceback's line numbers those of the page.
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], str(page), "exec"), namespace)


def test_the_readmes_commands_run(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    lines = re.findall(r"^nearwise .* examples/.*", PAGES[0].read_text(encoding="utf-8"), re.M)
    outputs = []
    for line in lines:
        command = [sys.executable, "-m", *shlex.split(line)]
        outputs.append(subprocess.check_output(command, cwd=tmp_path, text=True))
    _, matches, predictions = outputs
    assert matches.count("\nH401,") == 3
    assert predictions.startswith("id,prediction,")
    assert "H401" in (tmp_path / "prices.html").read_text(encoding="utf-8")
