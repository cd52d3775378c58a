"""The HTTP interface of `nearwise serve`."""
