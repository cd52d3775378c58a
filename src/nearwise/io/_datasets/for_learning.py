"""A `Dataset` to learn from: its label, its id, and the kind of each other column."""

from dataclasses import replace

from nearwise._core.notes import tell
from nearwise.io._datasets.dataset import Dataset
from nearwise.io._datasets.matrices import finite_matrix
from nearwise.io._datasets.roles import Roles, file_column, usual_label
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table


def to_learn_from(table: Table, roles: Roles) -> Dataset:
    """The rows, with each column's kind settled once for every fold and method."""
    table = table.as_columns() if roles.reach_into(table) else table
    roles = roles.resolved(table.columns)
    if roles.label is None and roles.labels is None and not roles.has_tuples:
        roles = replace(roles, label=usual_label(table, [roles.id, roles.group, *roles.ignore]))
    if table.matrix is not None:
        X = finite_matrix(table)
        counts_from_one = table.source.open_ended and not (X.indices == 0).any()
        return Dataset(table, X[:, 1:] if counts_from_one else X, roles)

    from nearwise.tables._encoder import TableEncoder

    roles = replace(roles, id=roles.id or file_column(table))
    X = table if roles.label_column is None else table.drop(roles.label_column)
    ignore = [name for name in (*roles.ignore, roles.id, roles.group) if name in X.columns]
    kinds = {name: kind for name, kind in roles.kinds.items() if name in X.columns}
    stated = {roles.id: "id"} if roles.id in X.columns else {}
    ignore = [name for name in ignore if name not in stated]
    found, notes = Schema.infer(X, kinds, ignore, stated, prefer_numbers=True, find_key=True)
    tell(notes)
    roles = replace(roles, id=roles.id or found.key)
    encoder = TableEncoder(
        found.kinds,
        ignore=[name for name in X.columns if name not in found.kinds],
        weights=roles.weights,
        text_model=roles.text_model,
        image_model=roles.image_model,
    )
    pictures = [name for name, kind in found.kinds.items() if kind == "picture"]
    return Dataset(table, X, roles, encoder, pictures=pictures)
