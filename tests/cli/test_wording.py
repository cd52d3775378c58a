"""The command says the library's messages with flags, and leaves the user's own text alone."""

import logging

import pytest

from nearwise._cli import console, main  # noqa: F401  Importing main defines every flag.
from nearwise._cli.wording import worded
from nearwise._core.notes import warn
from nearwise.exceptions import Message


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("{sheet=}", "--sheet"),
        ("{text_model=}", "--text-model"),
        ("{kinds=}", "--kind"),
        ("{skip=2}", "--skip 2"),
        ("{header=True} or {header=False}", "--header or --no-header"),
        ("{regression=False}", "--classes"),
        ('{decimal=","}', "--decimal comma"),
        ("{learner:SDMLCV}", "sdml-cv"),
        ("{alpha=0.1} or {pairs='all'}", "alpha=0.1 or pairs='all'"),
    ],
)
def test_arguments_become_flags(template, said):
    assert worded(ValueError(Message(template))) == said


def test_warnings_and_routine_notes_keep_their_templates(capsys):
    with console.showing_notes():
        warn(Message("Try {skip=2}."))
        logging.getLogger("nearwise").info(Message("100% need {skip=3}."))
    assert capsys.readouterr().err == "Note: Try --skip 2.\nNote: 100% need --skip 3.\n"


def test_the_users_own_text_is_left_alone():
    cell = "sheet= {header=False} SDML"
    assert worded(ValueError(cell)) == cell
    assert worded(Message("{cell}: use {sheet=}.", cell=cell)) == f"{cell}: use --sheet."
