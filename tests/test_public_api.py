"""Every name and flag that the manual shows exists, and the reference shows every public name."""

import pkgutil
import re
from pathlib import Path

import typer.main

import nearwise
from nearwise._cli.main import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
COMMANDS = typer.main.get_command(app).commands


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


def test_the_reference_shows_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in nearwise.__all__ if not re.search(rf"\b{name}\b", reference)] == []


def test_the_manual_shows_every_command():
    assert [
        name for name in COMMANDS if not re.search(rf"nearwise {name}\b|`{name}`", MANUAL)
    ] == []
