"""Finding a text file's encoding, and reading its lines."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO

from nearwise._io.table import Reading

LONGEST_LINE = 2**25

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_CODE_PAGES = ("cp1251", "cp932", "gb18030", "cp949", "cp950", "cp1253", "cp1255", "cp1256")
_COMMON_WORDS = {
    "cp1251": rb"[\xa8\xc0-\xdf]?[\xb8\xe0-\xff]+",
    "cp949": rb"([\xb0-\xc8][\xa1-\xfe])+",
    "gb18030": rb"([\xb0-\xd7][\xa1-\xfe])+",
}
_SAMPLE = 2**18


def text_lines(stream: IO[bytes], reading: Reading) -> Iterator[str]:
    """The lines of a seekable stream, each with its line end."""
    encoding = reading.encoding or _encoding(stream, reading)
    stream.seek(0)
    try:
        text = io.TextIOWrapper(stream, encoding, newline="")
    except LookupError:
        raise ValueError(
            f"--encoding {encoding} is not a known encoding. Try utf-8, utf-16 or cp1252."
        ) from None
    try:
        line = text.readline(LONGEST_LINE).removeprefix("\ufeff")
        while line:
            if len(line) >= LONGEST_LINE:
                raise ValueError(
                    f"a line is longer than {LONGEST_LINE:,} characters, so this is not a table. "
                    "Save very wide data as NPY or NPZ."
                )
            yield line
            line = text.readline(LONGEST_LINE)
    except UnicodeError:
        raise ValueError(
            f"the text is not valid {encoding}. Name its encoding with --encoding, "
            "or save it as UTF-8."
        ) from None


def _encoding(stream: IO[bytes], reading: Reading) -> str:
    stream.seek(0)
    start = stream.read(4096)
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < len(start) / 40:
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(re.findall(rb"[\x00-\x08\x0e-\x1a]", start)) > len(start) / 25 + 2:
        raise ValueError(
            "this is neither text nor a format that nearwise reads. "
            "Save it as CSV, xlsx, Parquet, NPY, NPZ, ARFF or svmlight."
        )
    # Most legacy files are ASCII up to their first accent, which may be on the last line.
    stream.seek(0)
    while (block := stream.read(_SAMPLE)) and block.isascii():
        pass
    block += stream.readline(_SAMPLE)
    cells = [cell for cell in re.split(rb"[,;\t\r\n]", block) if not cell.isascii()]
    if 2 * sum(map(_is_utf8, cells)) >= len(cells):
        return "utf-8"
    encoding = _legacy_encoding(b" ".join(list(dict.fromkeys(cells))[:2000]))
    example = next((cell for cell in cells if not _is_utf8(cell)), b"")[:40]
    reading.note(
        f"The text is not UTF-8. It was read as {encoding}, which gives "
        f"{example.decode(encoding, 'replace')!r}; if that looks wrong, pass --encoding."
    )
    return encoding


def _is_utf8(cell: bytes) -> bool:
    return "\ufffd" not in cell.decode("utf-8", "replace")


def _legacy_encoding(sample: bytes) -> str:
    # In Latin scripts, accents stand among ASCII letters. Statistical detection is poor at
    # these when there are only a few words, so Western Windows comes first.
    high = len(re.findall(rb"[\x80-\xff]", sample))
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{3,}|(?:[\x81-\x9f].){2,}", sample)))
    latin = 2 * in_runs < high
    if latin and not re.search(rb"[\x81\x8d\x8f\x90\x9d]|[a-z][\xb3\xb9\xbf][a-z]", sample):
        return "cp1252"
    from charset_normalizer import from_bytes

    pages = ("cp1250", "mac_roman", "cp850") if latin else _CODE_PAGES
    best = from_bytes(sample, cp_isolation=list(pages), threshold=1.0).best()
    if not latin and (best is None or best.coherence < 0.2):
        # Too few words to recognise a language, but each page keeps common letters in one range.
        runs = re.findall(rb"[\x80-\xff]+", sample)
        for page, word in _COMMON_WORDS.items():
            if sum(len(run) for run in runs if re.fullmatch(word, run)) >= 0.9 * high:
                return page
    if best is None:
        raise ValueError("the text is not UTF-8. Name its encoding with --encoding.")
    return best.encoding
