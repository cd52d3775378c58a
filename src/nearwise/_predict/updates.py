"""Adding and removing training rows. The distance, the trend and the calibration stay."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.checks import Features
from nearwise._core.labels import as_column, check_present
from nearwise._core.messages import Message
from nearwise._index.matches import as_ids, id_list, ids_like
from nearwise._metric import views
from nearwise._predict import checks
from nearwise._predict.ensemble import Ensemble
from nearwise._predict.state import PredictorState, RowResults
from nearwise._predict.training import Cases, TrainingRows, kept_cells, note_slips
from nearwise.tables._rows import Matrix, as_table
from nearwise.tables._table import Table
from nearwise.tables._target import Target
from nearwise.tables._text import as_text, listed
from nearwise.tables.kinds import KINDS


def with_rows_added(
    state: PredictorState,
    X: Table | Matrix,
    features: Features,
    y: Any,
    ids: Any,
    may_replace: bool,
    n_jobs: int | None,
) -> PredictorState:
    """The predictor with more rows. The arguments are those of `add`."""
    old, n = state.rows, len(X)
    labels = _coded(as_column(y, n), old.target)
    if ids is None and old.next_id is None:
        raise ValueError(Message("The predictor's rows have ids. Give the new ones {ids=} too."))
    ids = None if ids is None else ids_like(ids, old.ids[:1].tolist()[0])
    ids = as_ids(ids, n, old.next_id or 0)
    taken = old.have_ids(ids.tolist())
    if taken.any() and not may_replace:
        text = (
            "These ids are in the predictor already: {ids}. To put the new rows in their place, "
            "pass {replace=True}."
        )
        raise ValueError(Message(text, ids=listed(old.ids[taken])))
    if n == 0:
        return state
    # The predictor has not seen these labels yet, so its answers are their out-of-fold ones.
    results = state.results_of(features, state.ensemble.estimates(features, n_jobs), labels)
    if state.ensemble.trend is not None:
        results = results._replace(trend_values=state.ensemble.trend.predict(features, n_jobs))
    are_numbers = old.ids.dtype.kind == ids.dtype.kind == "i"
    join = sparse.vstack if sparse.issparse(features) else np.concatenate
    rows = replace(
        old,
        features=join([old.features, checks.as_features(features, state.metric.feature_names)]),
        table=_joined_cells(state, X),
        ids=np.concatenate([old.ids, ids], dtype=None if are_numbers else object),
        next_id=max(old.next_id, int(ids.max()) + 1) if old.next_id and are_numbers else None,
        target=replace(old.target, values=np.append(old.target.values, labels)),
        weights=np.append(old.weights, np.full(n, old.weights[old.weights > 0].mean())),
        # Each new row is a group of its own.
        groups=None if old.groups is None else np.r_[old.groups, old.groups.max() + 1 + np.r_[:n]],
    )
    both = RowResults(*map(np.concatenate, zip(state.results, results, strict=True)))
    state = _with_only(state, rows, both, np.append(~taken, np.ones(n, bool)))
    aside = state.rows.cases.slips
    note_slips(state.rows.ids[aside[aside >= len(state.rows) - n]])
    return state


def with_rows_removed(state: PredictorState, ids: Any) -> PredictorState:
    """The predictor without the rows that have these ids."""
    rows, wanted = state.rows, id_list(ids)
    gone = rows.have_ids(wanted)
    found = set(rows.id_texts[gone].tolist())
    if unknown := [each for each in wanted if as_text(each) not in found]:
        raise ValueError(f"These ids are not in the predictor: {listed(unknown)}.")
    return _with_only(state, rows, state.results, ~gone) if gone.any() else state


def _with_only(
    state: PredictorState, rows: TrainingRows, results: RowResults, kept: np.ndarray
) -> PredictorState:
    """The predictor of those `rows` that the mask `kept` marks."""
    features, target, weights = rows.features[kept], rows.target[kept], rows.weights[kept]
    if np.count_nonzero(weights) < 2:
        raise ValueError("That would leave fewer than two labelled rows, which a predictor needs.")
    rows = replace(
        rows,
        features=features,
        table=None if rows.table is None else rows.table[kept],
        ids=rows.ids[kept],
        target=target,
        weights=weights,
        groups=None if rows.groups is None else rows.groups[kept],
        cases=Cases.among(features, target, weights),
    )
    results, old = RowResults(*(each[kept] for each in results)), state.ensemble
    known, values = (
        rows.known(rows.outputs(state.scale)),
        results.trend_values[rows.cases.positions],
    )
    ensemble = Ensemble.solved(
        known, old.smoother.space, old.trend, values if old.trend else None, old.time_feature
    )
    return replace(state, rows=rows, results=results, ensemble=ensemble)


def _coded(y: np.ndarray, target: Target) -> np.ndarray:
    """New labels as the `target` holds its own."""
    check_present(y, "Input y")
    if target.classes is None:
        return checks.as_quantities(y)
    places = {as_text(name): place for place, name in enumerate(target.classes.tolist())}
    texts = list(map(as_text, y.tolist()))
    if unknown := sorted(set(texts) - set(places)):
        raise ValueError(
            f"The predictor has no class {listed(unknown)}. Its classes are {listed(places)}. To "
            "teach it a new class, fit it again."
        )
    return np.array([places[text] for text in texts], np.intp)


def _joined_cells(state: PredictorState, X: Table | Matrix) -> Table | None:
    """The known rows' kept cells, and then those of `X`."""
    import polars as pl

    old, schema, encoding = state.rows.table, state.rows.schema, views.encoding(state.metric)
    if old is None or schema is None or encoding is None:
        return None
    if isinstance(X, Matrix):
        if not encoding.is_numeric or X.shape[1] != len(encoding.columns):
            raise ValueError("The predictor's rows are a table, so the new ones must be one too.")
        X = as_table(dict(zip(encoding.columns, X.values.T, strict=True)))
    new = kept_cells(X, encoding)[0] or encoding.select(X)
    frames = [old.frame, new.frame.select(name for name in new.columns if name in old.frame)]
    for name in frames[1].columns:
        # A file may hold as text what a frame held as dates. As values they are of one type.
        if old.frame[name].dtype != new.frame[name].dtype:
            before, after = (schema.read(table, name)[0].alias(name) for table in (old, new))
            are_numbers = before.dtype.is_numeric() and after.dtype.is_numeric()
            if not are_numbers and KINDS[schema[name].kind].reads_text:
                before, after = before.cast(str), after.cast(str)
            elif not are_numbers:
                after = after.cast(before.dtype)
            frames = [frames[0].with_columns(before), frames[1].with_columns(after)]
    frame = pl.concat(frames, how="diagonal_relaxed")
    return replace(old, frame=frame, rows=np.arange(frame.height))
