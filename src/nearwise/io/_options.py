"""`ReadOptions`: the caller's options, which every format's reader is given."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral

from nearwise._core.messages import Message
from nearwise.tables._names import locate, name_key
from nearwise.tables._numbers import readings
from nearwise.tables._text import as_text, listed, shown

_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}


@dataclass
class ReadOptions:
    """The options of `read_table`, checked. Whatever is None is worked out from the file."""

    separator: str | None
    decimal: str | None
    encoding: str | None
    header: bool | None
    skip: int
    sheet: str | int | None
    pad: bool
    text: Sequence[str | int]
    expected: Sequence[str]

    def __post_init__(self) -> None:
        if self.separator is not None:
            self.separator = sign = _SEPARATORS.get(self.separator.lower(), self.separator)
            if len(sign) != 1 or sign.isalnum() or sign in "\"'\r\n":
                rule = "{separator=} must be one sign, or tab, comma, semicolon, pipe or space"
                raise _refusal(rule, sign)
        if self.decimal not in (None, ".", ","):
            raise _refusal('Pass {decimal="."} or {decimal=","}', self.decimal)
        # To pandas, header=0 means that the first row is the header, so 0 must not pass for False.
        if self.header not in (None, True, False) or type(self.header) is int:
            raise _refusal("Pass {header=True} or {header=False}", self.header)
        if not isinstance(self.skip, Integral) or self.skip < 0:
            raise _refusal("{skip=} must be a number of lines, 0 or more", self.skip)

    def as_typed(self, names: Sequence[str]) -> set[str]:
        """Those of these columns that must not become numbers."""
        return {name for wanted in as_names(self.text) if (name := locate(wanted, names))}

    def named_sheet(self, titles: Sequence[str]) -> str:
        """The one of a workbook's sheets, or of an archive's arrays, that `sheet` names."""
        if (title := locate(self.sheet, titles)) is None:
            told = "{sheet=} names {name}, not one of {names}."
            raise ValueError(Message(told, name=shown(self.sheet), names=listed(titles, 12)))
        return title

    def known_names(self) -> set[str]:
        """The keys of the names that a header may hold. A position is not a name."""
        names = as_names(self.text) + as_names(self.expected)
        return {name_key(name) for name in names if not readings(name)}


def _refusal(rule: str, value: object) -> ValueError:
    return ValueError(Message(rule + "; got {value!r}.", value=value))


def as_names(names: str | int | Iterable[str | int]) -> tuple[str, ...]:
    """One name or position, or several, as a tuple of texts."""
    return tuple(map(as_text, [names] if isinstance(names, str | int) else names))
