"""What every layer shares: checks, blocks of rows, Dask, linear algebra and compiled loops."""
