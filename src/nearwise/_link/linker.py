"""`Linker`: match the records of two tables, or find the duplicates in one."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from nearwise._core.archive import Contents, Place
from nearwise._core.blocks import map_blocks
from nearwise._core.checks import check_number
from nearwise._core.messages import Message
from nearwise._core.notes import inform
from nearwise._link import groups, learning
from nearwise._link.candidates import CandidatePairs
from nearwise._link.checks import as_judged, as_pairs, as_tables
from nearwise._link.lesson import LinkLesson
from nearwise._link.model import FILE, Model
from nearwise._link.pairing import choose_fields
from nearwise._link.prior import PriorOdds
from nearwise._link.records import Records
from nearwise._link.tokens import VIEWS
from nearwise._link.vectors import VIEWED
from nearwise._link.work import Work
from nearwise.tables._names import require_column
from nearwise.tables._rows import RowsLike
from nearwise.tables._table import Table

if TYPE_CHECKING:
    import polars as pl

_UNTAUGHT = Message(
    "The probabilities rest on the tables alone, as fewer than {fewest} matches are known. To "
    "improve them, give some with {pairs=}, or judge some with `nearwise teach`.",
    fewest=learning.FEWEST_MATCHES,
)


class Linker(BaseEstimator):
    """Learn which records are of the same thing, from judged pairs, known matches, or nothing.

    Wherever `right` is None, the pairs are within `left`.

    Parameters
    ----------
    columns : mapping, optional
        Left columns, each with the right column that holds the same thing. Either may be a tuple
        of columns, which are joined. Other columns pair up by name, or by the words they share.
    id : str or (str, str), optional
        The column that names the rows, or the left one and the right one. It is not compared.
    ignore : sequence of columns
        Other columns of either table to leave out.
    kinds : mapping of column to str, optional
        "text", "number", "boolean", "date", "dmy", "mdy" or "duration". The kinds of other columns
        are found from their cells.
    n_candidates : int, default=10
        How many records are looked at as possible matches of each record. One that has many close
        neighbours gets up to three times as many.
    distributed : bool, default=False
        Find and score the pairs on Dask's workers, as is done anyway if a table is a Dask frame.
        The results are the same. The cells must still fit in one machine's memory.
    verbose : bool, default=False
        Whether a long link reports its progress on standard error.

    Attributes
    ----------
    columns_ : dict of str to str
        The left columns that are compared, each with its right column.
    weights_ : dict of str to float
        Each one's share in telling matches from the other candidates.
    is_guess_ : bool
        Whether so few matches were known that the probabilities rest on the tables alone.

    Examples
    --------
    >>> left = {"name": ["Zoë Adler", "Tom Reyes", "Ann Okafor"]}
    >>> right = {"name": ["REYES, Tom", "Bo Lindqvist", "Adler, Zoe"]}
    >>> Linker().fit(left, right).link(left, right).select("left", "right").sort("left").rows()
    [(0, 2), (1, 0)]
    """

    # Both only save time: the odds of the last tables, and records that later tables begin with.
    _last: tuple[PriorOdds, Model] | None
    _kept: Records | None

    def __init__(
        self,
        columns: Mapping[Any, Any] | None = None,
        *,
        id: str | tuple[str | None, str | None] | None = None,
        ignore: Collection[Any] = (),
        kinds: Mapping[Any, str] | None = None,
        n_candidates: int = 10,
        distributed: bool = False,
        verbose: bool = False,
    ) -> None:
        self.columns = columns
        self.id = id
        self.ignore = ignore
        self.kinds = kinds
        self.n_candidates = n_candidates
        self.distributed = distributed
        self.verbose = verbose

    def fit(
        self, left: RowsLike, right: RowsLike | None = None, pairs: Any = None, same: Any = None
    ) -> Self:
        """Learn from the tables, and from any `pairs`: positions in `left` and `right`, from 0.

        `same` says whether each pair is a match. Without it, all are. The linker remembers these
        verdicts, and `link` and `cluster` obey them wherever the same records turn up again.
        """
        if self._learned(left, right, pairs, same).is_guess_:
            inform(_UNTAUGHT)
        return self

    def _learned(self, left: RowsLike, right: RowsLike | None, pairs: Any, same: Any) -> Self:
        records, work = self._survey(left, right)
        pairs, same = as_judged(records, pairs, same)
        prior = PriorOdds(CandidatePairs(records, self.n_candidates, work))
        self._adopt(learning.learn(prior, pairs, same))
        self._last = prior, self._model
        return self

    def predict(self, left: RowsLike, right: RowsLike | None, pairs: Any) -> np.ndarray:
        """Whether each pair of positions is more likely a match than not."""
        return self.predict_proba(left, right, pairs)[:, 1] >= 0.5

    def predict_proba(self, left: RowsLike, right: RowsLike | None, pairs: Any) -> np.ndarray:
        """For each pair, the probabilities of no match and of a match, as in scikit-learn."""
        prior, model = self._prepared(left, right)
        scores = model.scores(prior, as_pairs(prior.records, pairs))
        return expit(np.column_stack([-scores, scores]))

    def link(
        self,
        left: RowsLike,
        right: RowsLike | None = None,
        *,
        threshold: float = 0.5,
        one_to_one: bool = False,
        pairs: Any = None,
        same: Any = None,
    ) -> pl.DataFrame:
        """The pairs whose probability is at least `threshold`, the likeliest first.

        With `one_to_one`, a record is kept only in its likeliest pair that is still free. Any
        `pairs` that are given, as for `fit`, get the probability 1, or are left out.

        Returns
        -------
        polars.DataFrame
            "left" and "right" are ids, or positions if there is no `id`. After "probability" come
            the reasons, which add up to the log of the odds: what each column adds, and then in
            "rivals" what the rest of the tables adds. A positive reason speaks for the match.
        """
        import polars as pl

        check_number("threshold", threshold, at_least=0, at_most=1)
        prior, model = self._prepared(left, right)
        records = prior.records
        found, scores, verdicts = _decided(prior, model, self._model.verdicts, pairs, same)
        chances = np.where(verdicts == 0, expit(scores), verdicts)
        kept = np.flatnonzero(chances >= threshold)
        kept = kept[np.lexsort([-scores[kept], -verdicts[kept]])]
        if one_to_one:
            kept = kept[groups.keep_one_each(found[kept])]
        positions = found[kept] - [0, records.offset]
        result: dict[str, Any] = {"left": positions[:, 0], "right": positions[:, 1]}
        left_id, right_id = self._ids(records.tables)
        if left_id is not None:
            result["left"] = records.tables[0][left_id].gather(result["left"])
        if right_id is not None:
            result["right"] = records.tables[-1][right_id].gather(result["right"])
        result["probability"] = chances[kept]
        reasons = model.reasons(prior, found[kept])
        result |= {f"why_{f.name}": why for f, why in zip(model.fields, reasons.T, strict=True)}
        return pl.DataFrame(result | {"rivals": scores[kept] - reasons.sum(axis=1)})

    def cluster(
        self, table: RowsLike, *, threshold: float = 0.5, pairs: Any = None, same: Any = None
    ) -> np.ndarray:
        """A number for each row, which its duplicates share. The arguments are those of `link`.

        Two clusters join only if the pairs between them reach `threshold` on average, and none of
        them is a given non-match.
        """
        check_number("threshold", threshold, at_least=0, at_most=1)
        prior, model = self._prepared(table, None)
        found, scores, verdicts = _decided(prior, model, self._model.verdicts, pairs, same)
        together, apart = found[verdicts > 0], found[verdicts < 0]
        return groups.group(prior.records.count, found, expit(scores), threshold, together, apart)

    def _pairs(
        self, table: RowsLike, rows: Any = None, n_kept: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """One table's candidate pairs and their probabilities, with no regard to verdicts.

        With `rows`, only the pairs that involve those are found, which takes far less time. The
        linker holds on to the records, or to the first `n_kept`, and so need not read them again
        when a later table begins with them.
        """
        if rows is not None and len(rows) == 0:
            return np.empty((0, 2), np.int64), np.empty(0)
        records = self._records_of([as_tables(table, None)[0][0][:n_kept]])
        map_blocks(records.bags, VIEWS if self._model.stages else VIEWED, None)
        self._kept = records
        prior, model = self._prepared(table, None, None if rows is None else np.asarray(rows, int))
        self._last = None  # The odds of a whole table take far more memory than its records.
        pairs, chances = prior.candidates.pairs, expit(model.scores(prior))
        kept = slice(None) if rows is None else np.isin(pairs, rows).any(axis=1)
        return pairs[kept], chances[kept]

    def _reasons(self, table: RowsLike, pairs: np.ndarray) -> dict[str, np.ndarray]:
        """What each column adds to the log odds of a few pairs of one table."""
        prior, model = self._prepared(table, None, np.unique(pairs))
        return dict(zip(self.columns_, model.reasons(prior, np.sort(pairs)).T, strict=True))

    def lesson(self, left: RowsLike, right: RowsLike | None = None) -> LinkLesson:
        """What `Teacher` is to a metric: it asks about doubtful pairs, and learns from answers."""
        records, work = self._survey(left, right)
        prior = PriorOdds(CandidatePairs(records, self.n_candidates, work))
        return LinkLesson(prior, lambda model: clone(self)._adopt(model))

    def save(self, path: Place) -> None:
        """Write the linker, with no pickle. It holds frequent words and hashes, but no cells."""
        check_is_fitted(self, "columns_")
        FILE.write(self._model.contents({"id": self.id, "n_candidates": self.n_candidates}), path)

    @classmethod
    def load(cls, path: Place) -> Self:
        """Read a file that `save` wrote."""

        def build(contents: Contents) -> Any:
            return cls(**contents.header["settings"])._adopt(Model.from_contents(contents))

        return FILE.read(path, build)

    def _adopt(self, model: Model) -> Self:
        self._model = model
        self._last = self._kept = None
        self.columns_ = {field.name: " + ".join(field.columns[1]) for field in model.fields}
        self.weights_, self.is_guess_ = model.shares(), model.is_guess
        return self

    def _without_verdicts(self) -> Self:
        """Forget which pairs were judged, and keep what they taught."""
        self._model = replace(self._model, verdicts=self._model.verdicts[:0])
        return self

    def _ids(self, tables: Any) -> list[str | None]:
        names = self.id if isinstance(self.id, list | tuple) else (self.id, self.id)
        if len(names) != 2:
            text = "{id=} must be one column, or the left table's and the right table's."
            raise ValueError(Message(text))
        found = [
            require_column("id", name, table.columns) if name else None
            for name, table in zip(names, tables, strict=False)
        ]
        return [found[0], found[-1]]  # One table is both the left and the right.

    def _survey(self, left: RowsLike, right: RowsLike | None) -> tuple[Records, Work]:
        """The records, under the columns that this linker's parameters choose."""
        tables, is_remote = as_tables(left, right)
        ignore = [self.ignore] if isinstance(self.ignore, str) else list(self.ignore)
        ids = self._ids(tables)
        compared = [t.drop(name) if name else t for t, name in zip(tables, ids, strict=False)]
        ignore = [name for name in ignore if name not in ids]
        fields = choose_fields(compared, self.columns or {}, ignore, self.kinds or {})
        return Records(fields, tables), Work(self.verbose, self.distributed or is_remote)

    def _records_of(self, tables: list[Table]) -> Records:
        last, kept = self._last, self._kept
        for records in (last and last[0].records, kept):
            if records and records.holds(tables):
                return records
        self._last = last = None  # It can be as large as what is about to be built.
        return Records(self._model.fields, tables, kept)

    def _prepared(
        self, left: RowsLike, right: RowsLike | None, rows: np.ndarray | None = None
    ) -> tuple[PriorOdds, Model]:
        """The tables' prior odds, and the model for them. With `rows`, they may hold no others."""
        check_is_fitted(self, "columns_")
        tables, is_remote = as_tables(left, right)
        records, last = self._records_of(tables), self._last
        if (
            last
            and last[0].records is records
            and last[0].candidates.n_candidates == self.n_candidates
        ):
            return last
        work = Work(self.verbose, self.distributed or is_remote)
        prior = PriorOdds(CandidatePairs(records, self.n_candidates, work, rows), self._model.rates)
        prepared = prior, self._model.suited_to(prior)
        if rows is None:
            self._last = prepared
        return prepared

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_last": None, "_kept": None}


def _decided(
    prior: PriorOdds, model: Model, known: np.ndarray, pairs: Any, same: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The judged pairs and the candidates, their scores, and a verdict of 1, −1 or 0 for each."""
    records, found, scores = prior.records, prior.candidates.pairs, model.scores(prior)
    pairs, same = as_judged(records, pairs, same)
    # The pairs that are given now come first, and so overrule those that are remembered.
    remembered = _remembered(records, known, prior.candidates.n_candidates)
    judged = np.vstack([pairs, *remembered])
    if len(judged) == 0:
        return found, scores, np.zeros(len(found))
    verdicts = np.repeat([-1, 1, 0], [*map(len, remembered), len(found)])
    verdicts = np.append(np.where(same, 1, -1), verdicts)
    found, scores = np.vstack([judged, found]), np.append(model.scores(prior, judged), scores)
    first = np.sort(np.unique(records.keys(found), return_index=True)[1])
    return found[first], scores[first], verdicts[first]


def _remembered(records: Records, verdicts: np.ndarray, most_copies: int) -> list[np.ndarray]:
    """The pairs of these records that were judged when the linker was fitted: no, and then yes."""
    if len(verdicts) == 0:
        return [np.empty((0, 2), np.int64)] * 2
    left, right = (
        dict(zip(records.fingerprints[rows].tolist(), rows.tolist(), strict=True))
        for rows in records.by_table(records.distinct)
    )
    found: list[set] = [set(), set()]
    for a, b, same in verdicts.tolist():
        if a in left and b in right:
            found[bool(same)].add((left[a], right[b]))
    # Exact copies that were judged differently cannot be told apart again, so the model decides.
    agreed = (np.array(list(each - found[0].intersection(found[1])), np.int64) for each in found)
    return [records.with_copies(each.reshape(-1, 2), most_copies) for each in agreed]
