"""`Reading`: the caller's options, which every format's reader is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

from nearwise.tables._names import locate, name_key
from nearwise.tables._numbers import readings
from nearwise.tables._text import as_text

_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}


@dataclass(frozen=True)
class Reading:
    """The options of `read_table`. Whatever is None is worked out from the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: int = 0
    sheet: str | None = None
    pad: bool = False
    text: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        separator: str | None,
        decimal: str | None,
        encoding: str | None,
        header: bool | None,
        skip: int,
        sheet: str | int | None,
        pad: bool,
        text: Any,
        expected: Any,
    ) -> Self:
        """Check the options as a caller gave them."""
        if separator is not None:
            separator = _SEPARATORS.get(separator.lower(), separator)
            if len(separator) != 1 or separator.isalnum() or separator in "\"'\r\n":
                raise ValueError(
                    "separator= must be one sign, or tab, comma, semicolon, pipe or space; "
                    f"got {separator!r}."
                )
        if decimal not in (None, ".", ","):
            raise ValueError(f'Pass decimal="." or decimal=","; got {decimal!r}.')
        if header not in (None, True, False) or type(header) is int:
            # To pandas, header=0 means that the first row is the header.
            raise ValueError(f"Pass header=True or header=False; got {header!r}.")
        if not isinstance(skip, Integral) or skip < 0:
            raise ValueError(f"skip= must be a number of lines, 0 or more; got {skip!r}.")
        title = None if sheet is None else str(sheet)
        return cls(
            separator,
            decimal,
            encoding,
            header,
            skip,
            title,
            pad,
            as_names(text),
            as_names(expected),
        )

    def as_typed(self, names: Sequence[str]) -> set[str]:
        """Those of these columns that must not become numbers."""
        return {name for wanted in self.text if (name := locate(wanted, names)) is not None}

    def known_names(self) -> set[str]:
        """The keys of the names that a header may hold. A position is not a name."""
        return {name_key(name) for name in self.text + self.expected if not readings(name)}


def as_names(names: Any) -> tuple[str, ...]:
    """One name or position, or several, as a tuple of texts."""
    return tuple(map(as_text, [names] if isinstance(names, str | int) else names))
