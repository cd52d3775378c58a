"""The files of saved entities: a linker and some Parquet tables, in a folder like an index's."""

import io
import secrets
from pathlib import Path
from typing import Any

import numpy as np

from nearwise._dedupe.entities import Entities
from nearwise._index.folder import FolderFormat, Writer, named_by_contents
from nearwise._index.part_files import parquet_writer, scan_parquet, source_entry
from nearwise._link.linker import Linker
from nearwise.tables._schema import Schema
from nearwise.tables._table import Source, Table

ENTITIES = FolderFormat("entities", 1, "`nearwise dedupe --save` or Deduplicator.save")
_COUNTERS = ("id_column", "next_id", "next_entity")


def entity_files(state: Entities, linker: Linker) -> tuple[dict[str, Any], dict[str, Writer]]:
    """The entries of the list of files, and a writer for each file.

    Every table is written anew each time, so no file can keep a record that has been erased.
    """
    import polars as pl

    def sides(pairs: np.ndarray) -> dict[str, np.ndarray]:
        return {"left": pairs[:, 0], "right": pairs[:, 1]}

    tables = {
        "records": state.table.frame,
        "entities": pl.DataFrame({"id": id_series(state.ids), "entity": state.entity}),
        "pairs": pl.DataFrame(sides(state.pairs) | {"probability": state.probabilities}),
        "verdicts": pl.DataFrame(sides(state.judged) | {"same": state.same}),
        "merges": pl.DataFrame(sides(state.merges)),
    }
    name, linker_file = secrets.token_hex(8), named_by_contents("linker", linker.save)
    writers = {
        f"{name}.{key}.parquet": parquet_writer(frame.lazy()) for key, frame in tables.items()
    }
    entries = {key: getattr(state, key) for key in _COUNTERS}
    entries |= {"name": name, "rows": {key: len(frame) for key, frame in tables.items()}}
    entries |= {"schema": state.schema.to_json(), "source": source_entry(state.table.source)}
    return entries | {"linker": linker_file}, writers | {linker_file: linker.save}


def read_entities(listing: dict[str, Any], paths: dict[str, Path]) -> tuple[Entities, Linker]:
    """The state and the linker that a list describes."""
    import polars as pl

    try:
        tables = {
            key: scan_parquet(paths[f"{listing['name']}.{key}.parquet"], count).collect()
            for key, count in listing["rows"].items()
        }
    except pl.exceptions.PolarsError as error:
        raise ValueError("a table is not sound Parquet") from error
    records = tables["records"]
    pairs, judged, merges = (
        tables[key]["left", "right"].to_numpy(order="c") for key in ("pairs", "verdicts", "merges")
    )
    if len(tables["entities"]) != len(records) or any(
        each.max(initial=-1) >= len(records) for each in (pairs, judged)
    ):
        raise ValueError("its tables are of different records")
    state = Entities(
        Table(records, np.arange(len(records)), source=Source(**listing["source"])),
        Schema.from_json(listing["schema"]),
        ids=tables["entities"]["id"].to_numpy(),
        entity=tables["entities"]["entity"].to_numpy(),
        pairs=pairs,
        probabilities=tables["pairs"]["probability"].to_numpy(),
        judged=judged,
        same=tables["verdicts"]["same"].to_numpy(),
        merges=merges,
        **{key: listing[key] for key in _COUNTERS},
    )
    return state, Linker.load(io.BytesIO(paths[listing["linker"]].read_bytes()))


def id_series(ids: np.ndarray) -> Any:
    """Ids as a Polars column of text or of whole numbers."""
    import polars as pl

    return pl.Series(ids.tolist(), dtype=pl.String) if ids.dtype == object else pl.Series(ids)
