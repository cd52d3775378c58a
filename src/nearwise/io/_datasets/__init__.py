"""From a table to a `Dataset`, in which each column has its role."""
