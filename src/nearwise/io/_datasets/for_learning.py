"""A `Dataset` to learn from: its label, its id, and the kind of each other column."""

from dataclasses import replace

from nearwise._core.notes import inform
from nearwise.io._datasets.dataset import Dataset
from nearwise.io._datasets.matrices import finite_matrix
from nearwise.io._datasets.roles import Roles, file_column, usual_label
from nearwise.tables._cells import Cells
from nearwise.tables._survey import Survey, survey
from nearwise.tables._table import Table
from nearwise.tables._text import shown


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
    found = survey(X, kinds, list(filter(None, ignore)), prefer_numbers=True)
    naming = _naming_column(X, found) if roles.id is None else None
    found.report(besides=naming)
    if naming is not None:
        unused = ", which is not learned from" if naming in found.left_out else ""
        inform(f"Rows are named by column {shown(naming)}{unused}; id= names another.")
        roles = replace(roles, id=naming)
    encoder = TableEncoder(
        found.kinds,
        ignore=[*ignore, *found.left_out],
        weights=roles.weights,
        text_model=roles.text_model,
        image_model=roles.image_model,
    )
    pictures = [name for name, kind in found.kinds.items() if kind == "picture"]
    return Dataset(table, X, roles, encoder, pictures=pictures)


def _naming_column(table: Table, found: Survey) -> str | None:
    """A column in which every row has a text of its own: an id, or else a name or a title."""
    ids = [name for name, reason in found.left_out.items() if reason == "id"]
    # Beside other columns, a title or a path names its row even though it is learned from.
    naming = ("distinct", "text", "picture") if len(found.kinds) > 1 else ("distinct",)
    seen_as = found.kinds | found.left_out
    for name in ids + [name for name in table.columns if seen_as.get(name) in naming]:
        if len(set(Cells(table, name).distinct[0]) - {""}) == len(table):
            return name
    return None
