"""The interfaces of other libraries, on the solvers of nearwise."""
