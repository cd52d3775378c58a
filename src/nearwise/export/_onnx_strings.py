"""Looking texts up in an ONNX graph, through the same variations of spelling as the metric.

ONNX cannot strip a string, and can lower its case only with a locale that few servers have. It can
match regular expressions, so each known value becomes a pattern for all its spellings.
"""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from nearwise._core.nearest import class_members
from nearwise.export._onnx_graph import OnnxGraph
from nearwise.tables._text import MISSING
from nearwise.tables.kinds.boolean import VALUES
from nearwise.tables.kinds.category import Category, category_key

# White space, and the invisible characters that a reader drops.
_SPACE = r"[\s\v\x1c-\x1f\x85\pZ\x{200b}\x{feff}]"
_ERROR_CELL = r"#\pL[\pL\pN_/]*[!?]|#NV|Err:\d{3}"  # `is_error_cell`, as RE2 spells it.
_DECIMAL = re.compile(r"(\d+)(?:\.(\d+))?")
# Patterns are joined in groups of about this many characters. Larger groups make fewer nodes,
# but RE2 runs out of memory for their automaton at a few times this size.
_GROUP_LENGTH = 6000


def category_codes(graph: OnnxGraph, texts: str, step: Category) -> str:
    """`Category.codes` of a string input."""
    alike = defaultdict(list)
    for code in np.argsort(step.shares, kind="stable").tolist():
        alike[category_key(step.categories[code])].append(code)
    # Of categories that differ only in spelling, the commonest gets all the other spellings.
    loose = {codes[-1]: _spellings(key, step.categories[codes[-1]]) for key, codes in alike.items()}
    exact = {
        code: _literal(step.categories[code]) for codes in alike.values() for code in codes[:-1]
    }
    codes = graph.node(
        "LabelEncoder",
        texts,
        domain="ai.onnx.ml",
        keys_strings=list(step.categories),
        values_int64s=list(range(len(step.categories))),
        default_int64=-1,
    )
    # Matching is far slower than that lookup, so only the texts that it missed are matched.
    missed = graph.node("Reshape", graph.node("NonZero", graph.node("Less", codes, 0)), [-1])
    others = graph.node("Gather", texts, missed)
    found = _matching(graph, others, loose)
    if exact:
        rarer = _matching(graph, others, exact)
        found = graph.node("Where", graph.node("Less", rarer, 0), found, rarer)
    return graph.node("ScatterElements", codes, missed, found)


def boolean_codes(graph: OnnxGraph, texts: str) -> str:
    """0 for no and 1 for yes, or else −1."""
    words = {code: "|".join(w for w, value in VALUES.items() if value == code) for code in (0, 1)}
    return _matching(graph, texts, {code: f"(?i:{pattern})" for code, pattern in words.items()})


def _matching(graph: OnnxGraph, texts: str, patterns: Mapping[int, str]) -> str:
    """The code of the pattern that each text matches, or −1. No text may match two.

    One expression gives one bit of the answer, so 63 patterns take six nodes and not 63.
    """
    codes, found = np.array(list(patterns)), graph.constant(-1)
    for group in class_members(np.cumsum(list(map(len, patterns.values()))) // _GROUP_LENGTH):
        some, number = codes[group].tolist(), graph.constant(0)
        for bit in (1 << power for power in range(len(some).bit_length())):
            # Patterns are numbered from 1, which leaves 0 for a text that matches none.
            chosen = "|".join(patterns[code] for at, code in enumerate(some, 1) if at & bit)
            match = graph.node("RegexFullMatch", texts, pattern=f"{_SPACE}*(?:{chosen}){_SPACE}*")
            number = graph.node("Add", number, graph.node("Where", match, bit, 0))
        found = graph.node("Max", found, graph.node("Gather", [-1, *some], number))
    return found


def _spellings(key: str, category: str) -> str:
    """A pattern for the texts that have this `category_key`, of which `category` is one."""
    if not key:
        return f"(?i:{'|'.join(map(_literal, sorted(MISSING)))})|{_ERROR_CELL}|{_literal(category)}"
    # A key loses its leading zeros only if it is short enough to be read as a number.
    if (number := _DECIMAL.fullmatch(key)) and category_key(f"0{key}") == key:
        whole, fraction = number[1].lstrip("0"), number[2]
        digits = f"0*{whole}" if whole or fraction else "0+"
        loose = digits + (rf"\.{fraction}(?:0*|\.)" if fraction else r"(?:\.0*)?")
    else:
        # A sharp s folds to two letters, so it is not among any one letter's forms.
        letters = re.findall(r"ss|.", key, re.DOTALL)
        loose = "".join(map(_forms, letters))
        # A final full stop usually changes no key, but "n.a." is a blank and "n.a" is not.
        if category_key(f"{key}.") == key:
            loose += rf"(?:{_SPACE}*\.)" + "?" * (category_key(key) == key)
    return loose if category.casefold() == key else f"{loose}|{_literal(category)}"


@functools.cache
def _forms(letter: str) -> str:
    """A pattern for a folded letter in any case or width, with its accent attached or apart."""
    if letter == " ":
        return f"{_SPACE}+"
    if letter == "ss":
        return f"(?:{_forms('s') * 2}|ß|ẞ)"
    forms = {letter, *_unfolded().get(letter, ())}
    whole = f"[{_literal(''.join(sorted(forms)))}]"
    apart = {unicodedata.normalize("NFD", form) for form in forms} - forms
    return f"(?:{'|'.join([whole, *map(_literal, sorted(apart))])})" if apart else whole


@functools.cache
def _unfolded() -> dict[str, list[str]]:
    """The cased and full-width characters, and the typographic marks, that fold to each letter."""
    forms = defaultdict(list, {"'": ["\u2019"], "-": ["\u2013"]})
    for character in map(chr, range(0xFFFF)):
        if character.casefold() != character or "\uff01" <= character <= "\uffef":
            forms[unicodedata.normalize("NFKC", character).casefold()].append(character)
    return dict(forms)


def _literal(text: str) -> str:
    """`text` as RE2 must be given it, which refuses some of Python's escapes."""
    return "".join(c if c.isalnum() else f"\\x{{{ord(c):x}}}" for c in text)
