"""The page of `nearwise teach`. It calls only the public library."""
