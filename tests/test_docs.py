"""The manual is true: its examples run and print what it shows, and its names and flags exist.

A page's blocks run in order, in one namespace, and in a folder that holds only examples/. Of a
shell block, only the nearwise commands are run. A text block straight after a block of code is
that code's output, in which `...` stands for lines that are left out.
"""

import pkgutil
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import typer.main
from rich.text import Text

from nearwise._cli.main import app, main

ROOT = Path(__file__).parent.parent
PAGES = {
    str(page.relative_to(ROOT)): page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if page.parent.name != "benchmarks"
}
MANUAL = "\n".join(PAGES.values())
BLOCK = re.compile(r"^```(python|sh|bash)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)
NUMBER = re.compile(r"(?<![\w.])[-+]?\d+(?:,\d{3}(?![\d.]))*(?:\.\d*)?")
COMMANDS = typer.main.get_command(app).commands
# These wait for a person, or need data or a database from elsewhere. They have tests of their own.
ONLY_PARSED = {"teach", "serve", "reproduce", "--database"}
MODEL = re.compile(r"--(text|image)-model \S+")
# Fitted numbers vary a little with the processor and the libraries' versions.
TOLERANCE = 0.1


def run_commands(block):
    """Run a block's commands, without a hub's model, and with threads in place of a cluster."""
    offline = MODEL.sub("", block).replace("--scheduler local", "--scheduler threads")
    for line in re.findall(r"^(?:\w+=\S+ )*nearwise (.*)", offline.replace("\\\n", " "), re.M):
        words = shlex.split(line.removesuffix("&"), comments=True)
        COMMANDS[words[0]].make_context(words[0], words[1:])
        if not ONLY_PARSED & set(words):
            with pytest.raises(SystemExit) as stop:
                main(words)
            assert not stop.value.code, f"nearwise {line}"


def examples(name, capture):
    """Run a page's blocks, and yield each with what it printed."""
    text, namespace = PAGES[name], {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            # Padding makes a traceback's line numbers those of the page.
            padding = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(padding + block[2], str(ROOT / name), "exec"), namespace)
        else:
            run_commands(block[2])
        yield block, Text.from_ansi("".join(capture.readouterr())).plain


def alike(shown, printed):
    """Whether two lines have the same words, and nearly the same numbers."""
    words = [re.sub(r"[\s─]", "", NUMBER.sub("#", line)) for line in (shown, printed)]
    if words[0] != words[1]:
        return False
    ours, theirs = (
        [float(number.replace(",", "")) for number in NUMBER.findall(line)]
        for line in (shown, printed)
    )
    allowed = TOLERANCE * max(map(abs, ours), default=0)
    return all(abs(a - b) <= allowed for a, b in zip(ours, theirs, strict=True))


def stale_lines(shown, printed):
    lines = [line for line in shown.splitlines() if line.strip(". ")]
    return [line for line in lines if not any(alike(line, each) for each in printed.splitlines())]


def test_a_stale_line_is_found():
    shown = "id   price\nH1  1,200\n...\nH2  1,200\nH3  1,200"
    assert stale_lines(shown, "id price\nH1 1,210\nH2 1,500\nH4 1,200") == shown.split("\n")[3:]


@pytest.mark.parametrize("name", [name for name, text in PAGES.items() if BLOCK.search(text)])
def test_examples_run_and_print_what_is_shown(name, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("COLUMNS", "160")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)  # The reader is at a terminal.
    for block, printed in examples(name, capsys):
        if block[3] and not MODEL.search(block[2]):
            assert stale_lines(block[3], printed) == [], f"{block[2]}\nprinted:\n{printed}"


def missing_names(text):
    """The names such as nw.io.read_table that the text shows and the package lacks."""
    missing = []
    for path in sorted(set(re.findall(r"(?<![\w./-])(?:nw|nearwise)((?:\.[A-Za-z_]\w*)+)", text))):
        try:
            pkgutil.resolve_name(f"nearwise{path}")
        except (ImportError, AttributeError):
            missing.append(f"nearwise{path}")
    return missing


def missing_flags(text):
    """The flags in inline code that no command has, or that the command before them lacks."""
    missing = []
    for code in re.findall(r"(?<!`)`([^`\n]+)`", text):
        first = code.removeprefix("nearwise ").split(" ")[0]
        if first in COMMANDS or first.startswith("-"):
            commands = [COMMANDS[first]] if first in COMMANDS else COMMANDS.values()
            parameters = [each for command in commands for each in command.params]
            known = {name for each in parameters for name in each.opts + each.secondary_opts}
            shown = re.findall(r"(?<!\S)--[a-z][a-z-]*", code)
            missing += [flag for flag in shown if flag not in {*known, "--help", "--version"}]
    return missing


def test_the_names_that_the_manual_shows_exist():
    assert missing_names("nw.io.read_table, nw.SDML.fit and nw.io.gone") == ["nearwise.io.gone"]
    assert missing_names(MANUAL) == []


def test_the_flags_that_the_manual_shows_exist():
    assert missing_flags("`--kind`, `--gone` and `demo --seed 1 --kind`") == ["--gone", "--kind"]
    assert missing_flags(MANUAL) == []


def test_the_manual_lists_every_command():
    listed = PAGES["docs/reference/command.md"]
    assert [name for name in COMMANDS if f"`{name}`" not in listed] == []


def test_the_api_reference_matches_the_code():
    written = runpy.run_path(str(ROOT / "docs" / "api.py"))["page"]()
    assert PAGES["docs/api.md"] == written, "Rewrite the page with: python docs/api.py"
