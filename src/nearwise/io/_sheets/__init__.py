"""Finding the table in a sheet of cells, whether they came from CSV or from a workbook."""
