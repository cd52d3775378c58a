"""The OpenAPI description, with the served file's own columns."""

from typing import Any

from pydantic.json_schema import models_json_schema

import nearwise as nw
from nearwise._web.api.answers import schema_of
from nearwise._web.api.bodies import AddBody, Body

Json = dict[str, Any]

# Any cell may also be text, as in a file, or null for a blank.
_TYPES_OF_KIND = {
    "number": ["number"],
    "place": ["number"],
    "duration": ["number"],
    "category": ["number", "boolean"],
    "boolean": ["boolean"],
    "vector": ["array"],
}
_ID = {"type": ["string", "integer"]}


def describe(model: Any, path: str, body: type[Body], *, read_only: bool) -> Json:
    """The document for a server that answers questions at `path`."""
    taken: Any = [(each, "validation") for each in (body, AddBody)]
    schemas = models_json_schema(taken, ref_template="#/components/schemas/{model}")[1]["$defs"]
    result = (
        _array(_object(id=_ID, distance={"type": "number"})) if path == "/search" else _object()
    )
    public = {"responses": {"200": {"description": "The server is ready."}}, "security": []}
    metrics = {"responses": {"200": {"description": "Figures in Prometheus's text format."}}}
    paths: Json = {
        path: {"post": _operation("Answer for each row.", body, results=_array(result))},
        "/health": {"get": public},
        "/metrics": {"get": metrics},
    }
    if not read_only:
        counts = {"added": {"type": "integer"}, "replaced": {"type": "integer"}}
        paths["/rows"] = {
            "post": _operation("Add or replace rows.", AddBody, ids=_array(_ID), **counts)
        }
        paths["/rows/{id}"] = {
            "parameters": [
                {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
            ],
            "delete": _operation("Erase a row.", None, removed=_ID),
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "nearwise", "version": nw.__version__},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": schemas | {"Row": _row(model)},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _row(model: Any) -> Json:
    schema = schema_of(model)
    if schema is None or not schema.kinds:
        return _array({"type": "number"})
    cells = {column.name: _cell(column.kind, column.role) for column in schema.columns}
    if isinstance(model, nw.Predictor):
        # It learned from the other columns alone, but a row that is added needs these two.
        layout = model.metric_.provenance.layout
        kind = "number" if model.is_regressor else "category"
        apart = {layout.id: _ID, layout.label: _cell(kind, "label")}
        cells = {name: cell for name, cell in apart.items() if name} | cells
    return {"type": "object", "properties": cells, "required": list(schema.kinds)}


def _cell(kind: str, role: str) -> Json:
    cell = {
        "type": [*_TYPES_OF_KIND.get(kind, []), "string", "null"],
        "description": f"Kind: {kind}. Role: {role}.",
        "x-kind": kind,
    }
    return cell | {"contentEncoding": "base64"} if kind == "picture" else cell


def _operation(summary: str, body: type[Body] | None, **answer: Json) -> Json:
    notes, error = _array({"type": "string"}), _object(error={"type": "string"})
    responses = {
        "200": {"description": "Done.", **_content(_object(**answer, notes=notes))},
        "default": {"description": "Refused, with the cause and the remedy.", **_content(error)},
    }
    operation: Json = {"summary": summary, "responses": responses}
    if body is not None:
        reference = {"$ref": f"#/components/schemas/{body.__name__}"}
        operation["requestBody"] = {"required": True, **_content(reference)}
    return operation


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties}


def _array(items: Json) -> Json:
    return {"type": "array", "items": items}
