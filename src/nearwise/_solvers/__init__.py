"""Arrays in, a result with its history and stop reason out."""
