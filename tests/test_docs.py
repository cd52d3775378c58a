"""The manual's examples run: its Python blocks, and the nearwise commands of its shell blocks.

A page's blocks run in order, in one folder and one namespace.
"""

import re
import shlex
from itertools import pairwise
from pathlib import Path

import pytest
import typer.main

from nearwise._cli.main import app, main
from tests.manual_samples import RECIPES, write_samples

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|sh|bash)\n(.*?)^```", re.S | re.M)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES = [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))]
COMMANDS = typer.main.get_command(app).commands
# These wait for a person, or need data or a database from elsewhere. They have tests of their own.
ONLY_PARSED = {"teach", "serve", "reproduce", "--database"}


def commands(block):
    """The words of each nearwise command, without the variables that are set before it."""
    lines = re.findall(r"^(?:\w+=\S+ )*nearwise (.*)", block.replace("\\\n", " "), re.M)
    return [shlex.split(line.removesuffix("&"), comments=True) for line in lines]


def offline(words):
    """A command with the built-in features for a hub's model, and threads for a cluster."""
    line = re.sub(r" --(text|image)-model \S+", "", shlex.join(words))
    return shlex.split(line.replace("--scheduler local", "--scheduler threads"))


def run(words):
    COMMANDS[words[0]].make_context(words[0], words[1:])
    if ONLY_PARSED & set(words):
        return
    for before, word in pairwise(words):
        if word in RECIPES and before not in ("-o", "--save") and not Path(word).exists():
            saving = "-o" if word.endswith((".metric", ".index")) else "--save"
            run([*RECIPES[word].split(), saving, word])
    with pytest.raises(SystemExit) as stop:
        main(offline(words))
    assert not stop.value.code, shlex.join(words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run(page, photos, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    write_samples(ROOT / "examples")
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            # Padding makes a traceback's line numbers those of the page.
            padding = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(padding + block[2], str(page), "exec"), namespace)
        else:
            for words in commands(block[2]):
                run(words)
    if page.name == "README.md":
        printed = capsys.readouterr().out
        assert "\nH401,3," in printed  # The third match of the first new house.
        assert "\nid,prediction," in printed
        assert "H401" in Path("prices.html").read_text(encoding="utf-8")
