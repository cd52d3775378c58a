"""Reading the files that people have, and writing results."""

from nearwise.io._cluster import connect
from nearwise.io._collections.collection import Collection
from nearwise.io._collections.reading import read_collection
from nearwise.io._datasets.dataset import Dataset
from nearwise.io._datasets.mapping import map_dataset
from nearwise.io._datasets.reading import read_dataset, read_records
from nearwise.io._datasets.verdicts import read_verdicts
from nearwise.io._pairs.answers import Answer, AnswerFile
from nearwise.io._pairs.tuples import read_links, read_pairs, read_triplets
from nearwise.io._read import read_chunks, read_table
from nearwise.io._saved import saved_kind
from nearwise.io._write import write_table
from nearwise.tables._table import Table
from nearwise.tables._target import Target
from nearwise.tables.kinds.media.picture_files import read_picture

__all__ = [
    "Answer",
    "AnswerFile",
    "Collection",
    "Dataset",
    "Table",
    "Target",
    "connect",
    "map_dataset",
    "read_chunks",
    "read_collection",
    "read_dataset",
    "read_links",
    "read_pairs",
    "read_picture",
    "read_records",
    "read_table",
    "read_triplets",
    "read_verdicts",
    "saved_kind",
    "write_table",
]
