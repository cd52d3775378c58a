"""The library's messages name arguments and classes. The command says them as flags and methods."""

from nearwise._cli.options import FLAG_OF_ARGUMENT, METHODS
from nearwise.exceptions import Argument, LearnerName, Message

_METHOD_OF_LEARNER = {learner: method for method, learner in METHODS.items()}
# The values that a flag spells otherwise than Python does.
_SPELLED = {'decimal="."': "point", 'decimal=","': "comma"}


def worded(said: BaseException | str) -> str:
    """An error, a warning or a note, with flags in place of the library's arguments."""
    return Message.of(said).worded(_in_command_terms)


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
