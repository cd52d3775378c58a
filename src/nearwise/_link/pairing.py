"""Which columns of two tables hold the same thing, and which only name the rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearwise._core.messages import Message
from nearwise._core.notes import inform, note
from nearwise._link.fields import DATES, Field, schema_of, values_of
from nearwise._link.tokens import plain
from nearwise.tables._cells import Cells
from nearwise.tables._ids import has_row_index_name, is_id, is_key
from nearwise.tables._names import find_columns, name_key, require_column
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table
from nearwise.tables._text import listed

_MOST_FIELDS = 100  # Time and memory grow with the fields, and no record needs more to be known.
_LARGEST_EXACT = 2**53  # Larger whole numbers are codes, whose last digits a float would lose.
_SAMPLE = 2000  # Rows that decide a column's kind. More would rarely change it, and are slow.
_KINDS = ("text", "number", "boolean", *DATES, "duration")
# Columns of different names hold the same thing if this share of the smaller vocabulary is in both,
# and this many words are. Lower figures would find more, and also pair first names with surnames.
_SHARED_VOCABULARY, _FEWEST_SHARED = 0.25, 5


def choose_fields(
    tables: Sequence[Table], columns: Any, ignore: Collection[Any], kinds: Mapping[Any, str]
) -> tuple[Field, ...]:
    """Pair up the columns of one or two tables as `columns` says, and others by name or cells."""
    left, right = sides = tables[0], tables[-1]
    names = list(dict.fromkeys(left.columns + right.columns))
    stated = {name_key(require_column("kinds", name, names)): k for name, k in kinds.items()}
    if unknown := sorted(set(stated.values()) - set(_KINDS)):
        text = "{kinds=} has the kind {kind!r}. Choose from: {known}."
        raise ValueError(Message(text, kind=unknown[0], known=", ".join(_KINDS)))
    if not isinstance(columns, Mapping):
        raise ValueError(Message("{columns=} must be a dict from left columns to right ones."))
    paired = [(_named(a, left), _named(b, right)) for a, b in columns.items()]
    ignored = {name_key(require_column("ignore", name, names)) for name in ignore}
    free = []
    for side, table in enumerate(sides):
        taken = {name for pair in paired for name in pair[side]}
        free.append([n for n in table.columns if n not in taken and name_key(n) not in ignored])
    namesakes = {a: b for a, b in zip(free[0], find_columns(*free), strict=True) if b is not None}
    paired += [((a,), (b,)) for a, b in namesakes.items()]
    unpaired = [a for a in free[0] if a not in namesakes]
    by_cells = _paired_by_cells(
        sides, unpaired, [b for b in free[1] if b not in namesakes.values()]
    )
    paired += by_cells
    ids = [
        a
        for a, b in namesakes.items()
        if name_key(a) not in stated and _is_own_id(tables, (a, b), paired)
    ]
    paired = [pair for pair in paired if pair[0][0] not in ids]
    if not paired:
        text = (
            "There are no columns to compare. The left table has {left}, and the right one has "
            "{right}. Pair them up with {columns=}."
        )
        raise ValueError(Message(text, left=listed(left.columns), right=listed(right.columns)))
    if len(paired) > _MOST_FIELDS:
        text = "At most {most} columns are compared. Drop some with {ignore=}."
        raise ValueError(Message(text, most=_MOST_FIELDS))
    if ids:
        text = "Not compared, as it names the rows: {names}. To compare it, use {columns=}."
        inform(Message(text, names=listed(ids)))
    if by_cells:
        text = "Compared, as they have many words in common: {names}. {columns=} overrules this."
        both = (" with ".join(listed(side) for side in pair) for pair in by_cells)
        inform(Message(text, names="; ".join(both)))
    used = [{name for pair in paired for name in pair[side]} for side in (0, 1)]
    known = [{*namesakes, *used[0]}, {*namesakes.values(), *used[1]}]
    if alone := [name for side in (0, 1) for name in free[side] if name not in known[side]]:
        text = (
            "Not compared, as only one table has it: {names}. Pair it up with {columns=}, or "
            "confirm with {ignore=}."
        )
        note(Message(text, names=listed(alone, 12)))
    # The schema's notes are about what a metric would learn from, so they are not passed on.
    samples = [table[:: len(table) // _SAMPLE + 1] for table in tables]
    schemas = [
        Schema.infer(sample, ignore=[n for n in sample.columns if name_key(n) in stated])[0]
        for sample in samples
    ]
    return tuple(_field(pair, sides, (schemas[0], schemas[-1]), stated) for pair in paired)


def _named(wanted: Any, table: Table) -> tuple[str, ...]:
    several = wanted if isinstance(wanted, list | tuple) and wanted else [wanted]
    return tuple(require_column("columns", name, table.columns) for name in several)


def _paired_by_cells(
    tables: Sequence[Table], left: list[str], right: list[str]
) -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Columns that share their words, as "name" does with "first" and "last"."""
    if not (left and right):
        return []
    ours, theirs = (
        [_vocabulary(t, n) for n in names] for t, names in zip(tables, (left, right), strict=True)
    )
    shared = np.array([[len(a & b) for b in theirs] for a in ours])
    sizes = np.minimum.outer([len(a) for a in ours], [len(b) for b in theirs]).clip(1)
    overlap = shared / sizes * (shared >= _FEWEST_SHARED)
    # Each column chooses its best counterpart, and those that choose the same one are joined.
    is_best = (overlap == overlap.max(axis=0)) | (overlap == overlap.max(axis=1, keepdims=True))
    chosen = sparse.csr_array(is_best & (overlap >= _SHARED_VOCABULARY))
    graph = sparse.block_array([[None, chosen], [chosen.T, None]])
    count, labels = connected_components(graph, directed=False)
    groups = (
        (
            tuple(compress(left, labels[: len(left)] == n)),
            tuple(compress(right, labels[len(left) :] == n)),
        )
        for n in range(count)
    )
    return [pair for pair in groups if all(pair)]


def _vocabulary(table: Table, name: str) -> set[str]:
    """A column's words and long numbers. Short numbers and counters would agree by chance."""
    import polars as pl

    if table.frame[name].n_unique() == len(table) and _is_counter(table, name):
        return set()
    texts = plain(pl.Series(Cells(table, name).distinct[0], dtype=pl.String))
    texts = texts.str.replace_all(r"(\d)[ ()/-]+", "$1")
    return set(texts.str.extract_all(r"\pL{3,}|\d{5,}").explode().drop_nulls())


def _is_own_id(tables: Sequence[Table], names: Sequence[str], paired: Sequence[tuple]) -> bool:
    """Whether a column is each table's own key, and not one that they share, like a tax number."""
    own = [(table, name, table.frame[name]) for table, name in zip(tables, names, strict=False)]
    if any(cells.n_unique() < len(cells) for *_, cells in own):
        return False
    are_counters = all(_is_counter(table, name) for table, name, _ in own)
    if not (are_counters or all(is_key(Cells(table, name)) for table, name, _ in own)):
        return False
    if len(tables) == 1 or name_key(names[0]) == "id":
        return True
    ours, theirs = (table.texts(name).astype(str) for table, name, _ in own)
    _, i, j = np.intersect1d(ours, theirs, return_indices=True)
    if len(i) == 0 or not are_counters:
        return len(i) == 0
    # Any two counters have numbers in common. They are one key only if the rows with the same
    # number also agree in some other column, at least halfway from chance to always.
    left, right = tables[0][i[:_SAMPLE]], tables[1][j[:_SAMPLE]]
    others = [(a[0], b[0]) for a, b in paired if a[0] != names[0]]
    for a, b in others:
        one, other = (t.texts(name).astype(str) for t, name in ((left, a), (right, b)))
        by_chance = np.mean(one == np.random.default_rng(0).permutation(other))
        if np.mean(np.char.lower(one) == np.char.lower(other)) > (1 + by_chance) / 2:
            return False
    return bool(others)


def _is_counter(table: Table, name: str) -> bool:
    """Whether a column of distinct cells counts the rows, or is a frame's saved index."""
    cells = Cells(table, name)
    if not (cells.is_numeric or cells.has_type("String")):
        return False
    # Ids with wide gaps, such as phone numbers, belong to the thing and not to the table.
    span = np.ptp(cells.series.cast(float, strict=False).to_numpy())  # NaN, given a word.
    return (span < 1.25 * len(cells) or has_row_index_name(cells)) and is_id(cells, "number")


def _field(
    names: Sequence[Sequence[str]],
    tables: Sequence[Table],
    schemas: Sequence[Schema],
    stated: Mapping[str, str],
) -> Field:
    """The field of these columns: text, unless one column of each table has a measured kind."""
    as_text = Field(tuple(schema_of(each, "text") for each in names))
    if max(map(len, names)) > 1:
        return as_text
    (a,), (b,) = names
    given = stated.get(name_key(a)), stated.get(name_key(b))
    kinds = [given[0] or given[1], given[1] or given[0]]
    if not any(given):
        found = {s[n].kind for s, n in zip(schemas, (a, b), strict=True) if n in s}
        found = {"number" if kind == "place" else kind for kind in found}
        # One table may write 1 and 0 where the other writes yes and no.
        found = {"boolean"} if found == {"boolean", "number"} else found
        kinds = [found.pop()] * 2 if len(found) == 1 else []
    if not kinds or not set(kinds) <= set(_KINDS[1:]):
        return as_text
    own = [as_text.select(table, side) for side, table in enumerate(tables)]
    try:
        both = zip(own, (a, b), kinds, strict=True)
        typed = tuple(Schema.infer(table, {name: str(kind)})[0] for table, name, kind in both)
        values = np.concatenate(list(map(values_of, typed, own)))
    except ValueError:
        if any(given):
            raise
        return as_text  # Cells such as 01/02/03 have no sure value, but still have a spelling.
    values = np.sort(values[~np.isnan(values)])
    if np.abs(values).max(initial=0) > _LARGEST_EXACT:
        return as_text
    # A usual gap is that between a value of the lower half and its counterpart in the upper.
    half = len(values) // 2
    gap = float(np.median(values[-half:] - values[:half])) if half else 0.0
    is_spelled = kinds[0] in DATES or (kinds[0] == "number" and bool((values % 1 == 0).all()))
    return Field(typed, is_spelled, gap or 1.0)
