"""Taking a metric to where retrieval runs: FAISS, ONNX and PostgreSQL's pgvector."""

from nearwise.export._faiss import to_faiss
from nearwise.export._onnx import to_onnx
from nearwise.export._pgvector import PgvectorTable, to_pgvector

__all__ = ["PgvectorTable", "to_faiss", "to_onnx", "to_pgvector"]
