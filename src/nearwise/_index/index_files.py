"""Which files an index's folder holds, and what its list of them says."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nearwise._index.folder import FolderFormat, Writer, named_by_contents
from nearwise._index.part_files import part_entry, part_writers, read_part
from nearwise._index.store import Store
from nearwise._index.updates import with_schema
from nearwise._metric.value import load
from nearwise.tables._schema import Schema

INDEX = FolderFormat("index", 2, "`nearwise index` or NeighborIndex.save")
_SETTINGS = ("approximate", "keeps_rows", "id_column", "next_id")


def store_files(store: Store) -> tuple[dict[str, Any], dict[str, Writer]]:
    """The entries of the list, and a writer for each file. The store has no removed rows."""
    metric = named_by_contents("metric", store.metric.save)
    writers: dict[str, Writer] = {metric: store.metric.save}
    for part in store.parts:
        writers |= {f"{part.name}.{key}": writer for key, writer in part_writers(part)}
    entries = {key: getattr(store, key) for key in _SETTINGS}
    entries |= {"metric": metric, "schema": store.schema.to_json(), "dropped": store.dropped}
    return entries | {"parts": [part_entry(part) for part in store.parts]}, writers


def read_store(listing: dict[str, Any], paths: dict[str, Path]) -> Store:
    """The store that a list describes. The large files are mapped, not read."""
    metric, is_first_format = load(paths[listing["metric"]]), listing["version"] == 1
    if is_first_format:
        for entry in listing["parts"]:
            entry["source"] = {key.lstrip("_"): value for key, value in entry["habits"].items()}
    parts = tuple(read_part(entry, paths, listing["keeps_rows"]) for entry in listing["parts"])
    if any(part.reference.rows.shape[1] != metric.n_components + metric.cosine for part in parts):
        raise ValueError("its rows do not fit its metric")
    store = Store(metric, parts=parts, **{key: listing[key] for key in _SETTINGS})
    if not is_first_format:
        schema = Schema.from_json(listing["schema"])
        return replace(store, schema=schema, dropped=tuple(listing["dropped"]))
    # Format 1 left removed rows in their parts, and listed their places.
    removed = np.load(paths[listing["removed"]], allow_pickle=False).astype(np.int64)
    if (np.diff([-1, *removed, store.starts[-1]]) <= 0).any():
        raise ValueError("its list of removed rows is out of order")
    return with_schema(replace(store, removed=removed))
