"""No text in the library names an argument or a learner outside a `Message`.

The command can only turn sheet= into --sheet where the template says that it is an argument.
"""

import ast
import re
from pathlib import Path

import nearwise
from nearwise._cli import main  # noqa: F401  Importing it defines every flag.
from nearwise._cli.options import FLAG_OF_ARGUMENT, METHODS

SOURCE = Path(nearwise.__file__).parent
# No flag's value reaches the first two, and the others speak the command's language already.
EXEMPT = ("compat", "plot", "_cli", "_web")
ARGUMENT = re.compile(rf"(?<![\w{{-])({'|'.join(FLAG_OF_ARGUMENT)})=(?![='\"]|float)")
LEARNER = re.compile(rf"(?<![\w:.])({'|'.join(METHODS.values())})(?![\w(])")
TELLING = {"note", "warn", "inform", "Note", "error", "Message"}


def unmarked(node, is_told=False):
    """The line and text of each string that names an argument, or a learner where it is told."""
    match node:
        case ast.Expr(value=ast.Constant()) | ast.FunctionDef(name="__repr__"):
            return
        case ast.Constant(value=str(text)):
            # A single word is a key or a piece of code. An error or a note is a sentence.
            if " " in text and (ARGUMENT.search(text) or (is_told and LEARNER.search(text))):
                yield node.lineno, text
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            is_told |= name in TELLING or name.endswith("Error")
    for child in ast.iter_child_nodes(node):
        yield from unmarked(child, is_told)


def test_the_scan_finds_what_it_should():
    def found(code):
        return len(list(unmarked(ast.parse(code))))

    assert found('raise ValueError(f"{x} is empty. Use sheet=.")') == 1
    assert found('note("Try SDML instead.")') == 1
    assert found('Message("Use sheet= or {header=False}.")') == 1
    assert found('Message("Use {sheet=} or {header=False}, with {learner:SDML}.")') == 0


def test_arguments_and_learners_are_named_only_in_messages():
    found = [
        f"{path.relative_to(SOURCE)}:{line}: {text}"
        for path in sorted(SOURCE.rglob("*.py"))
        if path.relative_to(SOURCE).parts[0] not in EXEMPT
        for line, text in unmarked(ast.parse(path.read_text(encoding="utf-8")))
    ]
    assert not found, "\n".join(found)
