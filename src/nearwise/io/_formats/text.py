"""A file's bytes as lines of text."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from nearwise._core.messages import Message
from nearwise._core.notes import note
from nearwise.io import _chunks

# Room for a million columns, while a file without line ends is refused before it fills memory.
LONGEST_LINE = 2**25

# Python then does little for each line, and the position in the file still shows the progress.
_BLOCK = 2**15
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# More bytes would find a rarer accent, and delay the first row of a large file.
_SAMPLE = 2**20


def text_lines(stream: IO[bytes], encoding: str | None) -> Iterator[str]:
    """The lines of a seekable stream. Whatever ended them in the file, they end in "\\n"."""
    encoding = encoding or _encoding(stream)
    stream.seek(0)
    try:
        text = io.TextIOWrapper(stream, encoding)
    except LookupError:
        raise ValueError(
            Message(
                "{encoding=} names {name!r}, which is not known. Try utf-8, utf-16 or cp1252.",
                name=encoding,
            )
        ) from None
    try:
        block = text.read(_BLOCK).removeprefix("\ufeff")
        while block:
            if len(rest := text.readline(LONGEST_LINE)) >= LONGEST_LINE:
                raise ValueError(
                    f"a line is longer than {LONGEST_LINE:,} characters, so this is not a table. "
                    "Save very wide data as NPY or NPZ."
                )
            yield from io.StringIO((block + rest).removesuffix("\x1a"))  # DOS ends a file so.
            block = text.read(_BLOCK)
    except UnicodeError:
        raise ValueError(
            Message(
                "the text is not valid {name}. Save it as UTF-8, or name its "
                "encoding with {encoding=}; Excel on Windows writes cp1252.",
                name=encoding.replace("_", "-"),
            )
        ) from None
    finally:
        text.close()


def file_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """The lines of a file, which stays open until they have all been taken."""
    with path.open("rb") as stream:
        yield from text_lines(stream, encoding)


def batch_of(lines: Iterator[str], least: int = 1) -> list[str]:
    """The next chunk's worth of lines, and no fewer than `least` unless they run out."""
    batch, size = [], 0
    for line in lines:
        batch.append(line)
        size += len(line)
        # Each column has a cost for each chunk, so a wide table's chunks are larger.
        enough = _chunks.CHUNK_BYTES * (4 if len(batch) < 300 else 1)
        if size >= enough and len(batch) >= least:
            break
    return batch


def _encoding(stream: IO[bytes]) -> str:
    from charset_normalizer import from_bytes

    sample = stream.read(_SAMPLE + 1)
    if len(sample) > _SAMPLE:
        # The sample must not end within a character, so it ends before an aligned ASCII byte.
        sample = sample[: next((i for i in range(_SAMPLE, 0, -4) if sample[i] < 128), _SAMPLE)]
    # The library scores text as prose, and would rank "5 â‚¬" above "5 €" in a table. With one
    # character to score, it goes by the byte-order mark and by which encodings fit the bytes.
    found = from_bytes(
        sample,
        cp_isolation=_ENCODINGS,
        steps=1,
        chunk_size=1,
        threshold=99,
        preemptive_behaviour=False,  # A "charset=..." in some cell says nothing of the file.
    ).best()
    if found is None:
        raise ValueError(
            Message(
                "this is neither text in a common encoding nor a format that nearwise reads. "
                "Save it as CSV in UTF-8, or name its encoding with {encoding=}."
            )
        )
    if not found.encoding.startswith("utf"):
        note(
            Message(
                "The text is not UTF-8, and was read as cp1252 (Western European). "
                "If its letters look wrong, name its encoding with {encoding=}."
            )
        )
    return found.encoding
