"""The errors that scripts for metric-learn catch by name."""

from numpy.linalg import LinAlgError

__all__ = ["NonPSDError", "PreprocessorError"]


class PreprocessorError(Exception):
    """The preprocessor could not turn indices into points. Built from the error that it raised."""

    def __str__(self) -> str:
        return f"The preprocessor failed on these indices: {', '.join(map(repr, self.args))}"


class NonPSDError(LinAlgError):
    """A matrix that should be a metric has a negative eigenvalue."""

    def __init__(self, message: str = "The matrix is not positive semi-definite (PSD).") -> None:
        super().__init__(message)
