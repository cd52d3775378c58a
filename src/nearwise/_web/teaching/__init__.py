"""The page of `nearwise teach`."""
