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
        counts = dict.fromkeys(("added", "replaced"), {"type": "integer"})  # noqa: RUF024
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
            "schemas": schemas | {"Row": _row(schema_of(model))},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _row(schema: Any) -> Json:
    if schema is None or not schema.kinds:
        return _array({"type": "number"})
    cells = {column.name: _cell(column) for column in schema.columns}
    return {"type": "object", "properties": cells, "required": list(schema.kinds)}


def _cell(column: Any) -> Json:
    cell = {
        "type": [*_TYPES_OF_KIND.get(column.kind, []), "string", "null"],
        "description": f"Kind: {column.kind}. Role: {column.role}.",
        "x-kind": column.kind,
    }
    return cell | {"contentEncoding": "base64"} if column.kind == "picture" else cell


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
