"""What each route does: one or two calls of the library, with the result as JSON values."""

from typing import Any

import numpy as np
from starlette.exceptions import HTTPException

import nearwise as nw
from nearwise._web.api.bodies import (
    AddBody,
    MatchBody,
    PredictBody,
    SearchBody,
    read_rows,
    require_column,
)

Json = dict[str, Any]


def search(index: Any, body: SearchBody) -> Json:
    """The nearest rows of each query."""
    settings = {"n_neighbors": body.k, "where": body.where}
    queries: Any = None
    if body.rows is not None:
        found = index.search(queries := read_rows(body.rows, index.schema), **settings)
    elif body.ids is not None:
        found = index.search(ids=(ids := _known_ids(index, body.ids)), **settings)
        queries = index.rows(ids) if body.why else None
    else:
        examples = (_known_ids(index, ids) for ids in (body.like, body.unlike) if ids)
        found = index.search_like(*examples, **settings)
    # A query with fewer than k matches is padded with infinite distances.
    asked, ranks = np.nonzero(np.isfinite(found.distances))
    ids = found.ids[asked, ranks]
    matches = _records({"id": ids, "distance": found.distances[asked, ranks]})
    rows: Any = index.rows(ids) if body.why or body.columns else None
    if body.columns:
        names = [rows.find(name, "columns") for name in body.columns]
        cells = _records({name: _cells(rows, name, index.schema) for name in names})
        for match, own in zip(matches, cells, strict=True):
            match["row"] = own
    if body.why and matches:
        reasons = index.metric.why(queries[asked], rows)
        for pair, match in enumerate(matches):
            match["why"] = reasons.summary(pair)
            match["shares"] = dict(zip(reasons.columns, reasons.shares[pair].tolist(), strict=True))
    results: list[list[Json]] = [[] for _ in found.ids]
    for query, match in zip(asked, matches, strict=True):
        results[query].append(match)
    return {"results": results}


def predict(model: Any, body: PredictBody) -> Json:
    """Each row's answer, in the columns of `nearwise predict`."""
    rows = read_rows(body.rows, model.schema_)
    if body.coverage is not None and not model.is_regressor:
        raise ValueError('Classes get probabilities, and no range. Leave out "coverage".')
    columns = model.predict_columns(rows, *[body.coverage] if body.coverage else [])
    results = _named(model, body.rows, _records(columns))
    if body.grid:
        explained = model.explain(rows, n_rows=body.grid, where=body.where)
        for query, result in enumerate(results):
            result |= _grid(explained, query, model.is_regressor)
    return {"results": results}


def match(entities: Any, body: MatchBody) -> Json:
    """Each record's entity, in the columns of `nearwise dedupe`."""
    found = entities.match(read_rows(body.rows, entities.schema))
    return {"results": _named(entities, body.rows, found.to_dicts())}


def add(model: Any, body: AddBody) -> Json:
    """Add or replace rows, and say what ids they have."""
    rows, before = read_rows(body.rows, schema_of(model)), count_rows(model)
    if body.ids is not None:
        ids = model.ids_written_as([str(each) for each in body.ids])
        model.add(rows, ids=ids, replace=body.replace)
    elif (name := _id_column(model)) is not None:
        require_column(name, body.rows)
        model.add(rows, replace=body.replace)
        assert isinstance(rows, nw.io.Table)  # Rows that have a column are objects.
        ids = model.ids_written_as(rows.texts(name))
    else:
        model.add(rows)  # It numbers them, and puts them last.
        ids = (model.ids_ if isinstance(model, nw.Predictor) else model.ids)[-len(rows) :].tolist()
    added = count_rows(model) - before
    return {"ids": ids, "added": added, "replaced": len(rows) - added}


def remove(model: Any, text: str) -> Json:
    """Erase the row whose id is written so."""
    model.remove(ids := _known_ids(model, [text]))
    return {"removed": ids[0]}


def schema_of(model: Any) -> Any:
    """The columns of an index, a predictor or a set of entities. A matrix may have none."""
    return model.schema_ if isinstance(model, nw.Predictor) else model.schema


def count_rows(model: Any) -> int:
    """How many rows it holds."""
    return len(model.ids_ if isinstance(model, nw.Predictor) else model)


def _id_column(model: Any) -> str | None:
    return (
        model.metric_.provenance.layout.id if isinstance(model, nw.Predictor) else model.id_column
    )


def _known_ids(model: Any, given: list[Any]) -> list[Any]:
    """JSON and URLs do not tell 7 from "7" as an id, so either finds the row."""
    ids = list(model.ids_written_as([str(each) for each in given]))
    for id_ in ids:
        if id_ not in model:
            raise HTTPException(404, f"No row has the id {str(id_)[:80]!r}.")
    return ids


def _cells(rows: nw.io.Table, name: str, schema: Any) -> Any:
    """A column as it was given, except that a file's numbers may have been kept as typed."""
    is_number = name in schema and schema[name].kind == "number"
    return schema.read(rows, name)[0] if is_number else rows[name]


def _grid(explained: Any, query: int, is_quantity: bool) -> Json:
    fields = {"id": "ids", "label": "targets", "distance": "distances", "weight": "weights"}
    fields |= {"adjusted": "adjusted"} if is_quantity else {}
    found = explained.found[query]
    cases = _records({key: getattr(explained, name)[query][found] for key, name in fields.items()})
    if not is_quantity:
        return {"grid": cases}
    for case, amounts in zip(cases, explained.adjustments[query][found].tolist(), strict=True):
        case["adjustments"] = dict(zip(explained.columns, amounts, strict=True))
    return {"grid": cases, "remainder": float(explained.remainder[query])}


def _named(model: Any, rows: list[Any], results: list[Json]) -> list[Json]:
    """The results, each after its row's id, or else after its place as the command gives it."""
    name = _id_column(model) or "row"
    has_ids = all(isinstance(row, dict) and name in row for row in rows)
    heads = ({name: row[name]} if has_ids else {"row": n} for n, row in enumerate(rows, 1))
    return [head | result for head, result in zip(heads, results, strict=True)]


def _records(columns: Json) -> list[Json]:
    lists = (
        cells.tolist() if isinstance(cells, np.ndarray) else cells for cells in columns.values()
    )
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*lists, strict=True)]
