"""What calamine does not report of an xlsx sheet: errors, unsaved formulas, and leading zeros."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any
from xml.etree import ElementTree

from nearwise._core.memory import ensure_fits
from nearwise.tables._text import shown

UNSAVED = object()
"""Stands for a formula whose value is not in the file."""

_USE_CSV = "Delete any stray cells far from the table, or save the sheet as CSV."
_ADDRESS = re.compile(rb' r="([A-Z]{1,3})(\d+)"')
_STYLE = re.compile(rb' s="(\d+)"')
_VALUE = re.compile(rb"<(?:\w+:)?v>([^<]+)")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_RESULT = re.compile(rb"f><(?:\w+:)?v>(?!0<)[^<]")  # A formula's value, other than 0.
_CELL = re.compile(rb"<(?:\w+:)?c( [^>]*[^/])>(.*?)</(?:\w+:)?c>", re.DOTALL)


class WorkbookXml:
    """A look at the XML of an xlsx file. It finds nothing in other kinds of workbook."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._parts: dict[str, str] = {}
        self._digits: dict[bytes, int] = {}
        self._recalculates = False
        stream.seek(0)
        if stream.read(2) != b"PK":
            return
        self._archive = archive = zipfile.ZipFile(stream)
        unpacked = sum(part.file_size for part in archive.infolist() if ".xml" in part.filename)
        ensure_fits(unpacked, "Reading the workbook", _USE_CSV)
        if "xl/workbook.xml" not in archive.namelist():
            return
        links = self._xml("xl/_rels/workbook.xml.rels")
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        book = self._xml("xl/workbook.xml")
        for sheet in book.iterfind("{*}sheets/*"):
            for target in (targets[value] for key, value in sheet.items() if key.endswith("}id")):
                part = target[1:] if target.startswith("/") else f"xl/{target}"
                self._parts[sheet.get("name", "")] = part
        self._recalculates = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        if "xl/styles.xml" in archive.namelist():
            # Excel stores a typed 007 as the number 7, in a style with the format "000".
            styles = self._xml("xl/styles.xml")
            formats = styles.iterfind("{*}numFmts/*")
            codes = {each.get("numFmtId"): each.get("formatCode", "") for each in formats}
            for place, style in enumerate(styles.iterfind("{*}cellXfs/*")):
                if re.fullmatch("00+", code := codes.get(style.get("numFmtId"), "")):
                    self._digits[b"%d" % place] = len(code)

    def _xml(self, name: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(name))

    def _blocks(self, title: str) -> Iterator[bytes]:
        """A sheet's XML in blocks of whole rows."""
        if title not in self._parts:
            return
        rest = b""
        with self._archive.open(self._parts[title]) as part:
            while block := part.read(2**22):
                rows, _, rest = (rest + block).rpartition(b"row>")
                yield rows

    def check_size(self, title: str) -> None:
        """Refuse a sheet that cannot fit, as calamine holds every cell up to the farthest."""
        height = width = 0
        for block in self._blocks(title):
            # A row's last cell with content ends in "c>". Cells with only a style end in "/>".
            ends = [row[: row.rfind(b"c>") + 1] for row in block.split(b"row>")]
            for row in ends:
                if found := _ADDRESS.match(row, max(row.rfind(b' r="'), 0)):
                    height, width = int(found[2]), max(width, _column_number(found[1]))
        what = f"Reading the {height:,} rows and {width:,} columns of the sheet {shown(title)}"
        # A cell takes about 160 bytes, between calamine's copy, Python's object and its text.
        ensure_fits(160 * height * width, what, _USE_CSV)

    def corrected(self, title: str, grid: list[list[Any]]) -> list[list[Any]]:
        """A sheet's cells as calamine read them, with those put right that it misread."""
        # Some programs save 0 for every formula, and ask for all to be worked out on opening.
        is_stale = self._recalculates and not any(map(_RESULT.search, self._blocks(title)))
        for block in self._blocks(title):
            # Looking at each cell is slow, and most blocks have nothing to correct.
            if not (self._digits or b't="e"' in block or _FORMULA.search(block)):
                continue
            for attributes, content in _CELL.findall(block):
                value = self._value(attributes, content, is_stale)
                if value is not None and (address := _ADDRESS.search(attributes)):
                    row, column = int(address[2]), _column_number(address[1])
                    grid += [[] for _ in range(row - len(grid))]
                    grid[row - 1] += [""] * (column - len(grid[row - 1]))
                    grid[row - 1][column - 1] = value
        width = max(map(len, grid), default=0)
        for cells in grid:
            cells += [""] * (width - len(cells))
        return grid

    def _value(self, attributes: bytes, content: bytes, is_stale: bool) -> Any:
        """A cell's true value, or None if calamine has it right."""
        saved = found[1] if (found := _VALUE.search(content)) else b""
        if b't="e"' in attributes:
            return saved.decode()
        if b't="s' in attributes or b't="b"' in attributes:  # Text, even if empty, or a boolean.
            return None
        if _FORMULA.search(content) and (not saved or (saved == b"0" and is_stale)):
            return UNSAVED
        style = _STYLE.search(attributes)
        if style and style[1] in self._digits and saved.isdigit():
            return saved.decode().zfill(self._digits[style[1]])
        return None


def _column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number
