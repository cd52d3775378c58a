"""Dask clusters and Parquet folders, for the command's --scheduler."""
