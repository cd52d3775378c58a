"""A `Dataset` to learn from: its label, its id, and the kind of each other column."""

from dataclasses import replace

from nearwise._core.notes import tell
from nearwise.io._datasets.dataset import Dataset
from nearwise.io._datasets.for_metric import finite_matrix
from nearwise.io._datasets.roles import Roles, file_column, usual_label
from nearwise.tables._schema import Role, Schema
from nearwise.tables._table import Table


def to_learn_from(table: Table, roles: Roles) -> Dataset:
    """The rows, with each column's kind settled once for every fold and method."""
    table = table.as_columns() if roles.reach_into(table) else table
    roles = roles.resolved(table.columns)
    if roles.label is None and roles.labels is None and not roles.has_tuples:
        roles = replace(roles, label=usual_label(table, [roles.id, roles.group, *roles.ignore]))
    if table.matrix is not None:
        X = finite_matrix(table)
        # svmlight does not say whether it counts from 1, but then it never has a feature 0.
        counts_from_one = table.source.open_ended and not (X.indices == 0).any()
        return Dataset(table, X[:, 1:] if counts_from_one else X, roles)

    from nearwise.tables._encoder import TableEncoder  # It loads scikit-learn, which is slow.

    roles = replace(roles, id=roles.id or file_column(table))
    X = table if roles.label_column is None else table.drop(roles.label_column)
    kinds = {name: kind for name, kind in roles.kinds.items() if name in X.columns}
    stated: dict[str, Role] = {roles.group: "group"} if roles.group else {}
    stated |= {roles.id: "id"} if roles.id else {}
    schema, notes = Schema.infer(X, kinds, roles.ignore, stated, prefer_numbers=True, find_key=True)
    tell(notes)
    # The encoder is told every decision, so that no fold or method decides otherwise.
    encoder = TableEncoder(
        learned := schema.kinds,
        ignore=[name for name in X.columns if name not in learned],
        weights=roles.weights,
        text_model=roles.text_model,
        image_model=roles.image_model,
    )
    pictures = [name for name, kind in learned.items() if kind == "picture"]
    return Dataset(table, X, replace(roles, id=roles.id or schema.key), encoder, pictures=pictures)
