"""`Deduplicator`: from a list with duplicates to one record for each thing, day after day."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nearwise._core.checks import check_number
from nearwise._dedupe import merging
from nearwise._dedupe.arrivals import arrived, as_records, first_state
from nearwise._dedupe.entities import Entities, no_pairs, share
from nearwise._dedupe.files import ENTITIES, entity_files, id_series, read_entities
from nearwise._dedupe.grouping import in_doubt, regrouped
from nearwise._dedupe.rules import Conditions, Rules, as_list
from nearwise._index.folder import Revisions
from nearwise._link.linker import Linker
from nearwise.tables._rows import RowsLike
from nearwise.tables._schema import Column, Schema

if TYPE_CHECKING:
    import polars as pl

# The linker is fitted again once the list has grown by this factor, since what it estimated from
# the first records no longer holds. All such fits together cost at most twice the last one.
_GROWTH_TO_REFIT = 2
_WORTH_NAMING = 0.05  # A less likely record is a stranger, whom `match` should not point to.


class Deduplicator(BaseEstimator):
    """Find which records of a list are of one thing, give each thing a lasting id, and merge them.

    It needs no labels. Each thing is called an entity.

    Parameters
    ----------
    id : str, optional
        The column that names the records. Without it, they are numbered as they arrive.
    ignore : sequence of columns
        Columns that are kept and merged, but not compared.
    kinds : mapping of column to str, optional
        As for `Linker`.
    threshold : float, default=0.5
        The least mean probability at which two groups of records become one.
    never, always : str or sequence of str
        Conditions on two records, written as filters are: ``never="born <> query.born"``,
        ``always="tax = query.tax"``. No entity holds a pair of which a `never` rule is true.
    merge : mapping of column to str, optional
        Which cell `merged` takes: "commonest", which is the default, "fullest", "newest",
        "oldest", "largest" or "smallest".
    dated_by : str, optional
        The column that tells which record is the newest. By default it is the last to arrive.
    verbose, distributed : bool, default=False
        As for `Linker`: whether to report progress, and to score pairs on Dask's workers.

    Attributes
    ----------
    linker_ : Linker
        What scores the pairs. Its ``weights_`` say how much each column counts.

    Examples
    --------
    >>> people = {"name": ["Zoë Adler", "Tom Reyes", "Ann Oke", "Zoe Adler"], "tax": [1, 2, 3, 1]}
    >>> Deduplicator(always="tax = query.tax").fit(people).entity_ids_.tolist()
    [1, 2, 3, 1]
    """

    # State is replaced and never changed in place, so `copy.copy` gives a deduplicator of its own.
    _fitted: Entities
    _revisions: Revisions
    _n_learned: int

    def __init__(
        self,
        id: str | None = None,
        *,
        ignore: Collection[str] = (),
        kinds: Mapping[str, str] | None = None,
        threshold: float = 0.5,
        never: Conditions = (),
        always: Conditions = (),
        merge: Mapping[str, str] | None = None,
        dated_by: str | None = None,
        verbose: bool = False,
        distributed: bool = False,
    ) -> None:
        self.id = id
        self.ignore = ignore
        self.kinds = kinds
        self.threshold = threshold
        self.never = never
        self.always = always
        self.merge = merge
        self.dated_by = dated_by
        self.verbose = verbose
        self.distributed = distributed

    def fit(self, X: RowsLike, pairs: Any = None, same: Any = None, *, first_id: int = 0) -> Self:
        """Find the entities of a table, and forget any earlier ones.

        `pairs` and `same` are verdicts, as for `judge`, and the linker learns from them too.
        Records that have no `id` column are numbered from `first_id`.
        """
        state = first_state(as_records(X), self.id, self.kinds, first_id)
        self._learn(
            state if pairs is None else state.with_verdicts(pairs, same), np.ones(len(state), bool)
        )
        self._revisions = {}
        return self

    def refit(self) -> Self:
        """Learn from all records and verdicts so far, and group them anew under today's rules.

        This can split an entity. Its id then stays with most of its records.
        """
        self._learn(self._state, np.ones(len(self), bool))
        return self

    def add(self, X: RowsLike, *, replace: bool = False) -> np.ndarray:
        """Put more records into the entities, or into new ones, and give their entity ids.

        Earlier records keep their entities. Only where a new record joins two does the younger id
        give way, as `merges_` then shows. With `replace`, a record takes the place of the one that
        has its id, and is matched afresh.
        """
        state, positions = arrived(self._state, as_records(X), self._compared, replace)
        loose = np.isin(np.arange(len(state)), positions)
        if len(state) >= _GROWTH_TO_REFIT * self._n_learned:
            self._learn(state, loose, positions)
        elif len(positions):
            state = _scored(state, self.linker_, positions)
            self._fitted = state.with_groups(self._groups(state, loose, loose), positions)
        return self._fitted.entity[positions]

    def match(self, X: RowsLike) -> pl.DataFrame:
        """Say which entity each record would join, and change nothing.

        Returns
        -------
        polars.DataFrame
            "entity" is null for a record that would start a new one. "match" is the id of the
            likeliest record, in that entity if there is one, and "probability" is theirs. Where
            no record is at all likely, they are null and 0.
        """
        import polars as pl

        known, count = self._state, len(self)
        state, positions = arrived(known, as_records(X), self._compared, named=False)
        state = _scored(state, self.linker_, positions, among=count)
        loose = np.arange(len(state)) >= count
        after = state.with_groups(self._groups(state, loose, loose)).entity
        pairs, chances = state.pairs[len(known.pairs) :], state.probabilities[len(known.pairs) :]
        # Each record's last pair in this order is its best: within its entity, and then likeliest.
        order = np.lexsort((chances, share(after, pairs)))
        order = order[(chances[order] >= _WORTH_NAMING) | share(after, pairs[order])]
        best = dict(zip(pairs[order, 1].tolist(), order.tolist(), strict=True))
        at = pl.Series([best.get(position) for position in positions.tolist()], dtype=pl.Int64)
        return pl.DataFrame(
            {
                "entity": pl.Series(after[positions]).scatter(
                    np.flatnonzero(after[positions] >= known.next_entity), None
                ),
                "match": id_series(known.ids[pairs[:, 0]]).gather(at),
                "probability": pl.Series(chances, dtype=pl.Float64).gather(at).fill_null(0),
            }
        )

    def remove(self, ids: Any) -> Self:
        """Take records out, and have `save` erase them. The others keep their entities."""
        self._fitted = self._state.without(self._state.find(ids))
        return self

    def review(self, n_pairs: int = 100) -> pl.DataFrame:
        """The doubtful pairs, the most useful first, as a sheet for a person to fill in.

        Returns
        -------
        polars.DataFrame
            The ids "left" and "right"; "same", which is blank; "probability"; "merged", which says
            whether they are one entity today; and both records' cells, column by column.
        """
        import polars as pl

        check_number("n_pairs", n_pairs, at_least=1, integer=True)
        state = self._state
        places = in_doubt(state, self._rules(state), n_pairs)
        pairs = state.pairs[places]
        sides = dict(zip(("left", "right"), pairs.T, strict=True))
        sheet = {side: id_series(state.ids[at]) for side, at in sides.items()}
        sheet["same"] = pl.Series(dtype=pl.String).clear(len(pairs))
        sheet["probability"] = state.probabilities[places].astype(float).round(3)
        sheet["merged"] = share(state.entity, pairs)
        for column in state.table.frame:
            if column.name != state.id_column:
                sheet |= {f"{side}_{column.name}": column.gather(at) for side, at in sides.items()}
        return pl.DataFrame(sheet)

    def judge(self, pairs: Any, same: Any = None) -> Self:
        """Obey a person's verdicts on pairs of record ids, now and after every later change.

        `same` says whether each pair is of one thing. Without it, all are. A verdict overrules the
        linker, the rules, and an earlier verdict on that pair. To learn from verdicts, `refit`.
        """
        state = self._state.with_verdicts(pairs, same)
        apart = state.judged[~state.same]
        loose = np.isin(state.entity, state.entity[apart[share(state.entity, apart)]])
        self._fitted = state.with_groups(self._groups(state, loose, loose))
        return self

    def merged(self) -> pl.DataFrame:
        """One record for each entity, after its "entity" id, "n_records" and the "records" ids."""
        import polars as pl

        state = self._state
        members = pl.DataFrame({"entity": state.entity, "id": id_series(state.ids)})
        own = members.group_by("entity").agg(
            n_records=pl.len().cast(pl.Int64), records=pl.col("id").cast(pl.String).str.join("; ")
        )
        cells = [state.table.frame[name].gather(at) for name, at in self._chosen().items()]
        return merging.beside(own.sort("entity").to_dict(), pl.DataFrame(cells))

    def sources(self) -> pl.DataFrame:
        """For each cell of `merged`, the id of the record that it came from. A blank has none."""
        import polars as pl

        state, ids = self._state, id_series(self._state.ids)
        columns = {
            name: ids.gather(at).scatter(np.flatnonzero(state.table.texts(name)[at] == ""), None)
            for name, at in self._chosen().items()
        }
        return merging.beside({"entity": np.unique(state.entity)}, pl.DataFrame(columns))

    def records(self) -> pl.DataFrame:
        """Every record as it was given, after its "entity", and its number if it has no id."""
        state = self._state
        numbers = {"record": state.ids} if state.id_column is None else {}
        return merging.beside({"entity": state.entity} | numbers, state.table.frame)

    @property
    def entity_ids_(self) -> np.ndarray:
        """Each record's entity, counted from 1. An id is never given to another entity."""
        return self._state.entity.copy()

    @property
    def merges_(self) -> pl.DataFrame:
        """Each "entity" that has joined an older one, and the id that it is "merged_into" today."""
        import polars as pl

        return pl.DataFrame(self._state.merges, ["entity", "merged_into"], orient="row")

    @property
    def ids(self) -> np.ndarray:
        """The records' ids, in the order in which they arrived."""
        return self._state.ids.copy()

    @property
    def id_column(self) -> str | None:
        """The column that the ids come from, if there is one."""
        return self._state.id_column

    @property
    def schema(self) -> Schema:
        """How each column is read. Its ``kinds`` are those of the columns that are compared."""
        schema, compared = self._state.schema, self._compared
        columns = [dataclasses.replace(c, learned=c.name in compared) for c in schema.columns]
        # A column with very few cells may have had none among those that the schema was shown.
        columns += [Column(name, "text") for name in compared if name not in schema]
        return Schema(tuple(columns), self.id_column)

    def ids_written_as(self, texts: Iterable[str]) -> list[Any]:
        """The ids that some texts stand for, such as 1042 for "1042". Other texts are kept."""
        return self._state.typed_ids([text.strip() for text in texts])

    def __len__(self) -> int:
        return len(self._state)

    def __bool__(self) -> bool:
        return True  # Otherwise `len` would decide, and it needs a fit.

    def __contains__(self, id_: Any) -> bool:
        return bool(self._state.positions([id_])[0] >= 0)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the records, entities, verdicts and settings as a folder.

        When this returns, no file of the folder holds a removed or replaced record. Whatever
        interrupts it, the folder holds the old entities or the new ones. It raises
        `StaleFileError` where `is_stale` is true.
        """
        entries, writers = entity_files(self._state, self.linker_)
        settings = {
            key: _as_json(value)
            for key, value in self.get_params().items()
            if key not in ("verbose", "distributed")
        }
        entries |= {"settings": settings, "n_learned": self._n_learned}
        self._revisions = ENTITIES.save(Path(path), entries, writers, self._revisions)

    def is_stale(self, path: str | os.PathLike[str]) -> bool:
        """Whether another writer has saved to a folder since this object read or wrote it."""
        return ENTITIES.is_stale(Path(path), self._revisions)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open a folder that `save` wrote."""

        def read(listing: dict[str, Any], paths: dict[str, Path]) -> Any:
            loaded = cls(**listing["settings"])
            loaded._fitted, loaded.linker_ = read_entities(listing, paths)
            loaded._n_learned = int(listing["n_learned"])
            return loaded

        loaded, revisions = ENTITIES.load(Path(path), read)
        loaded._revisions = revisions
        return loaded

    @property
    def _state(self) -> Entities:
        check_is_fitted(self, "linker_")
        return self._fitted

    @property
    def _compared(self) -> list[str]:
        return [name for name in self._state.table.columns if name in self.linker_.columns_]

    def _rules(self, state: Entities) -> Rules:
        return Rules(state, self.never, self.always)

    def _groups(
        self, state: Entities, loose: np.ndarray, active: np.ndarray, rules: Rules | None = None
    ) -> np.ndarray:
        return regrouped(state, rules or self._rules(state), self.threshold, loose, active)

    def _chosen(self) -> dict[str, np.ndarray]:
        state = self._state
        rules = merging.checked_rules(state, self.merge, self.dated_by)
        rules.pop(state.id_column or "", None)  # "records" lists all of an entity's ids.
        return merging.chosen_records(state, rules, self.dated_by)

    def _learn(self, state: Entities, loose: np.ndarray, changed: np.ndarray | None = None) -> None:
        """Fit the linker, score all pairs, and group the `loose` records."""
        # A mistake in a setting should not wait for the end of a long fit.
        check_number("threshold", self.threshold, above=0, at_most=1)
        merging.checked_rules(state, self.merge, self.dated_by)
        rules = self._rules(state)
        ignore = as_list(self.ignore)
        # A record's own date tells when it was written down, and not whom it is about.
        ignore += filter(None, [self.dated_by])
        linker = Linker(
            id=state.id_column,
            ignore=ignore,
            kinds=self.kinds,
            verbose=self.verbose,
            distributed=self.distributed,
        )
        # The linker's own record of the verdicts would outlive the erasure of a judged record.
        linker = linker._learned(state.table, None, state.judged, state.same)._without_verdicts()
        state = _scored(
            dataclasses.replace(state, pairs=no_pairs(), probabilities=state.probabilities[:0]),
            linker,
        )
        groups = self._groups(state, loose, np.ones(len(state), bool), rules)
        self._fitted = state.with_groups(groups, changed)
        self.linker_, self._n_learned = linker, len(state)


def _scored(
    state: Entities, linker: Linker, rows: np.ndarray | None = None, among: int | None = None
) -> Entities:
    """The state with the candidate pairs of some `rows`, `among` all records or the first few."""
    if len(state) < 2 or (rows is not None and len(rows) == 0):
        return state
    pairs, probabilities = linker._pairs(state.table, rows, among)
    pairs = np.sort(pairs, axis=1)
    wanted = pairs[:, 0] < (len(state) if among is None else among)
    return dataclasses.replace(
        state,
        pairs=np.vstack([state.pairs, pairs[wanted]]),
        probabilities=np.append(state.probabilities, probabilities[wanted].astype(np.float32)),
    )


def _as_json(setting: Any) -> Any:
    if isinstance(setting, np.generic):
        return setting.item()
    if isinstance(setting, Mapping):
        return dict(setting)
    is_several = isinstance(setting, Collection) and not isinstance(setting, str)
    return list(setting) if is_several else setting
