"""Filters: one SQL condition on some rows' columns and on a query's, read through a schema."""

from nearwise._index.where.columns import TypedColumn, TypedColumns
from nearwise._index.where.filter import Filter

__all__ = ["Filter", "TypedColumn", "TypedColumns"]
