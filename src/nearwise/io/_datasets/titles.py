"""A document's title is searched as the start of its text, since queries have no titles."""

from dataclasses import replace

from nearwise.tables._table import Table


def has_titles(table: Table) -> bool:
    """Whether the table has the two columns of BEIR's documents."""
    return {"title", "text"} <= set(table.columns)


def with_titles(table: Table) -> Table:
    """The table with each title put before its text, if it has titles."""
    import polars as pl

    if not has_titles(table):
        return table
    both = pl.concat_str("title", "text", separator=" ", ignore_nulls=True)
    return replace(table, frame=table.frame.with_columns(text=both.str.strip_chars()))
