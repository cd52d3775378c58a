"""The text layouts of search collections, which are not tables as a spreadsheet saves them."""

import gzip
import html
import re
from collections.abc import Callable, Iterator
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any

import numpy as np

from nearwise.io._errors import FilePath, display_name, naming
from nearwise.io._formats.text import text_lines
from nearwise.io._read import read_table
from nearwise.tables._table import Source, Table

Records = Iterator[tuple[int, dict[str, str]]]
"""Each record's line number, and its cells."""
Lines = Iterator[tuple[int, str]]
"""Each line's number, and its text."""
Layouts = dict[Callable[[str], Any], Callable[[Lines], Records]]
"""A test of a file's first line, and the parser for the files that pass it."""

_TEXT_START = re.compile(rb"(\xef\xbb\xbf)?[^\x00-\x08]*")
# An id may have commas, as <dbpedia:Paris,_Texas> does. One that ends in a comma is a CSV cell.
_QREL = re.compile(r"(?i)(\S*[^\s,;])(?:\s+(?:Q0|[\d.]+)\s| )\s*(\S+)\s+([+-]?[\d.]+)(?:\s+#.*)?")
_MARKUP = re.compile(r"(<\?xml[^>]*>\s*)?<(doc|top|topics?|webtrack\d*)\b|<\?xml", re.IGNORECASE)
# Without a digit in the id or several words in the text, the line could be a header.
_ID_AND_TEXT = re.compile(r'(?!")(\S*\d\S*\t[^\t]*[^\W\d][^\t]*|\S+\t(\S+ +){3}[^\t]+)')
# "#jan25", a tab and a text is a query. Any other line that starts with # is a comment.
_COMMENT = re.compile(r"#(?!\S+\t[^\t]*[^\W\d][^\t]*$)")
_TAG = re.compile(r"<[/!]?[a-zA-Z-][^<>]*>")


def read_documents(path: FilePath, options: dict[str, Any]) -> Table:
    """TREC's documents or topics, lines of an id and a text with a tab between, or any table."""
    layouts: Layouts = {_MARKUP.match: _marked_up}
    if options.get("header") is None:
        layouts[_ID_AND_TEXT.fullmatch] = _ids_and_texts
    return _read(path, layouts, options)


def read_qrels(path: FilePath, options: dict[str, Any]) -> Table:
    """TREC's judgements, with or without their unused second column; or any table."""
    return _read(path, {_QREL.fullmatch: _qrels}, options)


def _read(path: FilePath, layouts: Layouts, options: dict[str, Any]) -> Table:
    import polars as pl

    if not Path(path).is_file() or options.get("separator") or options.get("skip"):
        return read_table(path, **options)
    opener: Any = gzip.open if Path(path).suffix == ".gz" else open
    with naming(path), opener(path, "rb") as stream:
        # Binary formats have control bytes near their start. So has UTF-16, after its own mark.
        if _TEXT_START.fullmatch(start := stream.read(256)) or start[:2] == b"\xff\xfe":
            stream.seek(0)
            lines = _filled(text_lines(stream, options.get("encoding")))
            first = next(lines, (0, ""))
            for parse in (parse for suits, parse in layouts.items() if suits(first[1])):
                rows, cells = zip(*parse(chain([first], lines)), strict=True)
                return Table(pl.DataFrame(cells), np.array(rows), source=Source(display_name(path)))
    return read_table(path, **options)


def _filled(lines: Iterator[str]) -> Lines:
    """The lines that are not blank, from the first that is no comment."""
    numbered = ((number, line.strip()) for number, line in enumerate(lines, 1) if line.strip())
    return dropwhile(lambda each: _COMMENT.match(each[1]), numbered)


def _qrels(lines: Lines) -> Records:
    for number, line in (each for each in lines if each[1][0] != "#"):
        if not (found := _QREL.fullmatch(line)):
            raise ValueError(
                f"line {number} is not like the first. Each needs a query's id, 0, a document's "
                "id and a grade."
            )
        yield number, dict(zip(("query", "document", "grade"), found.groups(), strict=True))


def _ids_and_texts(lines: Lines) -> Records:
    for number, line in (each for each in lines if not _COMMENT.match(each[1])):
        name, _, text = line.partition("\t")
        if not text and " " in name:
            raise ValueError(f"line {number} has no tab. Each needs an id, a tab and a text.")
        yield number, {"id": name, "text": text}


def _marked_up(lines: Lines) -> Records:
    """Each <DOC>, <top> or <topic>. Older files leave inner tags open, so they are not XML."""
    numbers, texts = zip(*lines, strict=True)
    content = "\n".join(texts)
    starts = list(re.finditer(r"<(doc|top|topic)(\s[^<>]*)?>", content, re.IGNORECASE))
    if not starts:
        raise ValueError("this is markup without <DOC>, <top> or <topic>. Export it as JSON Lines.")
    place, counted = 0, 0
    for start, end in zip(starts, [*(s.start() for s in starts[1:]), len(content)], strict=True):
        place += content.count("\n", counted, start.start())
        counted, number = start.start(), numbers[place]
        # Whatever follows the closing tag, such as a comment, is no part of the record.
        record, *after = re.split(f"(?i)</{start[1]}>", content[start.start() : end])
        if not after:
            raise ValueError(f"the <{start[1]}> at line {number} is not closed. Is the file whole?")
        name, text = _document(record) if start[1].lower() == "doc" else _topic(record)
        if not name:
            raise ValueError(f"the <{start[1]}> at line {number} has no <DOCNO> or number.")
        yield number, {"id": name, "text": " ".join(html.unescape(text).split())}


def _document(record: str) -> tuple[str, str]:
    words = re.sub(r"(?is)<(docno|docid|dochdr)>.*?</\1>", " ", record)
    return _field(record, "docno"), _TAG.sub(" ", words)


def _topic(record: str) -> tuple[str, str]:
    """Its number, and its title, which is what a person would type into a search box."""
    attribute = re.match(r"""<[^>]*number=["']([^"']+)""", record)
    name = attribute[1] if attribute else _field(record, "num").removeprefix("Number:").strip()
    text = _field(record, "title") or _field(record, "query") or _field(record, "desc")
    # The early topics are numbered 051, and their judgements 51.
    name = str(int(name)) if name.isdecimal() else name
    return name, re.sub(r"^(Topic|Description):", "", text)


def _field(record: str, tag: str) -> str:
    found = re.search(rf"<{tag}>([^<]*)", record, re.IGNORECASE)
    return found[1].strip() if found else ""
