"""`Message`: text for the user that each interface can word in its own terms."""

from collections.abc import Callable
from dataclasses import dataclass
from string import Formatter
from typing import Any, Self


@dataclass(frozen=True)
class Argument:
    """An argument that a message names, with the source text of a value if it suggests one."""

    name: str
    value: str = ""

    def __str__(self) -> str:
        return f"{self.name}={self.value}"


@dataclass(frozen=True)
class LearnerName:
    """A learner that a message names, by its class."""

    name: str

    def __str__(self) -> str:
        return self.name


Wording = Callable[[Argument | LearnerName], str]


class Message(str):
    """A string that remembers its template, so that the command can name its flags instead.

    In the template, ``{sheet=}`` and ``{header=False}`` name arguments, and ``{learner:SDML}``
    names a learner. Any other field is filled from `values`, as by ``str.format``. A value may
    itself be a `Message`, an `Argument` or a `LearnerName`. The user's own text always goes into
    a value and never into the template, where its braces would be read as fields.

    Examples
    --------
    >>> message = Message("There are {count:,} sheets. Choose one with {sheet=}.", count=3)
    >>> message
    'There are 3 sheets. Choose one with sheet=.'
    >>> message.worded(lambda argument: f"--{argument.name}")
    'There are 3 sheets. Choose one with --sheet.'
    """

    template: str
    values: dict[str, Any]

    def __new__(cls, template: str, /, **values: Any) -> Self:
        message = super().__new__(cls, _filled(template, values, str))
        message.template, message.values = template, values
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        # An error from a Dask worker is pickled, and must still be a message when it arrives.
        return (self.template,), self.values

    def worded(self, wording: Wording) -> str:
        """The text, with each argument and learner named as `wording` names it."""
        return _filled(self.template, self.values, wording)

    @classmethod
    def of(cls, said: BaseException | str) -> "Message":
        """The message of an error, a warning or a text, whether or not it has a template."""
        if isinstance(said, BaseException) and len(said.args) == 1:
            said = said.args[0] if isinstance(said.args[0], Message) else said
        return said if isinstance(said, Message) else cls("{text}", text=str(said))

    @classmethod
    def joined(cls, *parts: str, separator: str = " ") -> "Message":
        """Several messages or texts as one. Empty parts are left out."""
        values = {f"part{place}": part for place, part in enumerate(parts) if part}
        return cls(separator.join(f"{{{name}}}" for name in values), **values)


def _filled(template: str, values: dict[str, Any], wording: Wording) -> str:
    pieces = []
    for literal, field, spec, conversion in Formatter().parse(template):
        pieces.append(literal)
        if field is None:
            continue
        if field == "learner" and spec:
            pieces.append(wording(LearnerName(spec)))
        elif "=" in field:
            pieces.append(wording(Argument(*field.split("=", 1))))
        elif isinstance(value := values[field], Message):
            pieces.append(value.worded(wording))
        elif isinstance(value, Argument | LearnerName):
            pieces.append(wording(value))
        else:
            pieces.append(format(Formatter().convert_field(value, conversion), spec or ""))
    return "".join(pieces)
