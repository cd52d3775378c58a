"""`Linker`: match the records of two tables, or find the duplicates in one."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from nearwise._core.archive import Contents, Place
from nearwise._core.checks import check_number
from nearwise._core.messages import Message
from nearwise._core.notes import note
from nearwise._link import groups, learning
from nearwise._link.checks import as_judged, as_pairs, as_tables
from nearwise._link.fields import choose_fields
from nearwise._link.lesson import LinkLesson
from nearwise._link.model import FILE, Model, Scored
from nearwise._link.records import Records
from nearwise.tables._names import require_column
from nearwise.tables._rows import RowsLike
from nearwise.tables._table import Table

if TYPE_CHECKING:
    import polars as pl

_GUESS = Message(
    "The probabilities are a guess, because fewer than {fewest} matches were known. Give some "
    "with {pairs=}, or judge some with `nearwise teach`.",
    fewest=learning.FEWEST_MATCHES,
)


class Linker(BaseEstimator):
    """Learn which records are of the same thing, from judged pairs, known matches, or nothing.

    Wherever `right` is None, the pairs are within `left`.

    Parameters
    ----------
    columns : mapping, optional
        Left columns, each with the right column that holds the same thing. Either may be a tuple
        of columns, which are joined. Other columns pair up by name.
    id : str or (str, str), optional
        The column that names the rows, or the left one and the right one. It is not compared.
    ignore : sequence of columns
        Other columns of either table to leave out.
    kinds : mapping of column to str, optional
        "text", "number", "boolean", "date", "dmy", "mdy" or "duration". The kinds of other columns
        are found from their cells.
    n_candidates : int, default=10
        How many records are looked at as possible matches of each record.

    Attributes
    ----------
    columns_ : dict of str to str
        The left columns that are compared, each with its right column.
    weights_ : dict of str to float
        Each one's share in telling matches from the other candidates.
    is_guess_ : bool
        Whether too few matches were known for the probabilities to be calibrated.

    Examples
    --------
    >>> left = {"name": ["Zoë Adler", "Tom Reyes", "Ann Okafor"]}
    >>> right = {"name": ["REYES, Tom", "Bo Lindqvist", "Adler, Zoe"]}
    >>> Linker().fit(left, right).link(left, right).select("left", "right").sort("left").rows()
    [(0, 2), (1, 0)]
    """

    _last: tuple[Records, Model] | None

    def __init__(
        self,
        columns: Mapping[Any, Any] | None = None,
        *,
        id: str | tuple[str | None, str | None] | None = None,
        ignore: Collection[Any] = (),
        kinds: Mapping[Any, str] | None = None,
        n_candidates: int = 10,
    ) -> None:
        self.columns = columns
        self.id = id
        self.ignore = ignore
        self.kinds = kinds
        self.n_candidates = n_candidates

    def fit(
        self, left: RowsLike, right: RowsLike | None = None, pairs: Any = None, same: Any = None
    ) -> Self:
        """Learn from the tables, and from any `pairs`: positions in `left` and `right`, from 0.

        `same` says whether each pair is a match. Without it, all are.
        """
        records = self._survey(left, right)
        pairs, same = as_judged(records, pairs, same)
        model = learning.guess(records)
        self._adopt(learning.learn(records, model, pairs, same) if len(pairs) else model)
        self._last = records, self._model
        return self

    def predict(self, left: RowsLike, right: RowsLike | None, pairs: Any) -> np.ndarray:
        """Whether each pair of positions is more likely a match than not."""
        return self.predict_proba(left, right, pairs)[:, 1] >= 0.5

    def predict_proba(self, left: RowsLike, right: RowsLike | None, pairs: Any) -> np.ndarray:
        """For each pair, the probabilities of no match and of a match, as in scikit-learn."""
        records, model = self._prepared(left, right)
        scores = model.score(records, as_pairs(records, pairs)).scores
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
            the reasons: what each column, and then the rival candidates, add to the log of the
            odds. A positive reason speaks for the match.
        """
        import polars as pl

        records, model = self._prepared(left, right)
        scored = _ranked(records, model, threshold, pairs, same)
        scored = scored.take((expit(scored.scores) >= threshold) & (scored.scores > -np.inf))
        if one_to_one:
            scored = scored.take(groups.keep_one_each(scored.compared.pairs))
        positions = scored.compared.pairs - [0, records.offset]
        result: dict[str, Any] = {"left": positions[:, 0], "right": positions[:, 1]}
        left_id, right_id = self._ids(records.tables)
        if left_id is not None:
            result["left"] = records.tables[0][left_id].gather(result["left"])
        if right_id is not None:
            result["right"] = records.tables[-1][right_id].gather(result["right"])
        reasons = model.typical.mean(axis=0) - model.costs(records, scored)
        names = [*(f"why_{field.name}" for field in model.fields), "rivals"]
        result["probability"] = expit(scored.scores)
        return pl.DataFrame(result | dict(zip(names, reasons.T, strict=True)))

    def cluster(
        self, table: RowsLike, *, threshold: float = 0.5, pairs: Any = None, same: Any = None
    ) -> np.ndarray:
        """A number for each row, which its duplicates share. The arguments are those of `link`.

        Two clusters join only if the pairs between them reach `threshold` on average, and none of
        them is a given non-match.
        """
        records, model = self._prepared(table, None)
        compared, scores, _ = _ranked(records, model, threshold, pairs, same)
        together, apart = (compared.pairs[scores == given] for given in (np.inf, -np.inf))
        return groups.group(
            records.count, compared.pairs, expit(scores), threshold, together, apart
        )

    def _pairs(self, table: RowsLike, rows: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """One table's candidate pairs, or those that involve `rows`, and their probabilities."""
        records, model = self._prepared(table, None)
        compared, scores, _ = model.score(records)
        kept = np.isin(compared.pairs, range(records.count) if rows is None else rows).any(axis=1)
        return compared.pairs[kept], expit(scores[kept])

    def lesson(self, left: RowsLike, right: RowsLike | None = None) -> LinkLesson:
        """What `Teacher` is to a metric: it asks about doubtful pairs, and learns from answers."""
        return LinkLesson(self._survey(left, right), lambda model: clone(self)._adopt(model))

    def save(self, path: Place) -> None:
        """Write the linker, with no pickle. The file holds frequent words, but no records."""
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
        self._last = None
        self.columns_ = {field.name: " + ".join(field.columns[1]) for field in model.fields}
        self.weights_, self.is_guess_ = model.shares(), model.is_guess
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

    def _survey(self, left: RowsLike, right: RowsLike | None) -> Records:
        """The records, under the columns that this linker's parameters choose."""
        tables = as_tables(left, right)
        ignore = [self.ignore] if isinstance(self.ignore, str) else list(self.ignore)
        ids = self._ids(tables)
        compared = [t.drop(name) if name else t for t, name in zip(tables, ids, strict=False)]
        ignore = [name for name in ignore if name not in ids]
        return self._read(
            choose_fields(compared, self.columns or {}, ignore, self.kinds or {}), tables
        )

    def _read(self, fields: Any, tables: list[Table]) -> Records:
        check_number("n_candidates", self.n_candidates, at_least=1, at_most=1000, integer=True)
        return Records(fields, tables, self.n_candidates)

    def _prepared(self, left: RowsLike, right: RowsLike | None) -> tuple[Records, Model]:
        """The records, and the model for them. The last are kept, as reading them is slow."""
        check_is_fitted(self, "columns_")
        if self.is_guess_:
            note(_GUESS)
        tables, last = as_tables(left, right), self._last
        if last is None or not last[0].holds(tables, self.n_candidates):
            records = self._read(self._model.fields, tables)
            self._last = last = records, self._model.suited_to(records)
        return last

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_last": None}


def _ranked(records: Records, model: Model, threshold: float, pairs: Any, same: Any) -> Scored:
    """The candidates and the given pairs, best first. A given pair's score is infinite."""
    check_number("threshold", threshold, at_least=0, at_most=1)
    pairs, same = as_judged(records, pairs, same)
    scored = model.score(records)
    if len(pairs):
        given = model.score(records, pairs)._replace(scores=np.where(same, np.inf, -np.inf))
        scored = scored.without(records, pairs).joined(given)
    return scored.take(np.argsort(-scored.scores, kind="stable"))
