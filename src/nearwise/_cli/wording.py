"""The library's messages name arguments and classes. The command says them as flags and methods."""

import re

from nearwise._cli.options import FLAG_OF_ARGUMENT, METHODS
from nearwise.exceptions import Argument, LearnerName, Message

_METHOD_OF_LEARNER = {learner: method for method, learner in METHODS.items()}
# The values that a flag spells otherwise than Python does.
_SPELLED = {'decimal="."': "point", 'decimal=","': "comma"}


def worded(said: BaseException | str) -> str:
    """An error, a warning or a note, with flags in place of the library's arguments."""
    message = Message.of(said)
    return with_flags(message.worded(_in_command_terms))


def _in_command_terms(named: Argument | LearnerName) -> str:
    if isinstance(named, LearnerName):
        return _METHOD_OF_LEARNER.get(named.name, named.name)
    on, _, off = FLAG_OF_ARGUMENT.get(named.name, "").partition("/")
    value = _SPELLED.get(str(named), named.value)
    if on and value in ("", "True"):
        return on
    if off and value == "False":
        return off
    if on and value.isalnum() and value != "False":
        return f"{on} {value}"
    # What is left is a learner's parameter, such as pairs='all', which --set takes as it stands.
    return str(named)


# An argument that is not listed here has the flag of its own name, so sheet= becomes --sheet.
_FLAGS = {
    "header=True": "--header",
    "header=False": "--no-header",
    "pad=True": "--pad",
    'decimal="."': "--decimal point",
    'decimal=","': "--decimal comma",
    "regression=True": "--regression",
    "regression=False": "--classes",
    "distributed=True": "--scheduler",
    "replace=True": "--replace",
    "encode=True": "--encode",
    "columns=": "--match",
    "groups=": "--group",
    "kinds=": "--kind",
    "weights=": "--weight",
} | {name: method for method, name in METHODS.items()}
_QUOTED = r"(?<!\w)'.*?'(?!\w)"
_KNOWN = "|".join(map(re.escape, _FLAGS))
_ARGUMENT = re.compile(
    rf"{_QUOTED}|(?<![\w./-])(?:({_KNOWN})(?![\w(/]|\.\w)|([a-z_]+)=(?![^\s.,;)]))"
)


def with_flags(text: str) -> str:
    """A message in the command's terms. The user's own text, which is in quotes, is left alone."""

    def flag(found: re.Match[str]) -> str:
        if found[1]:
            return _FLAGS[found[1]]
        return f"--{found[2].replace('_', '-')}" if found[2] else found[0]

    return _ARGUMENT.sub(flag, text)
