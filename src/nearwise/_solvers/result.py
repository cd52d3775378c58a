"""What every iterative solver returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Solution:
    """The last iterate, the loss at the start and after each step, and why the solver stopped."""

    x: np.ndarray
    history: list[float]
    converged: bool
    reason: str

    @property
    def n_iter(self) -> int:
        """Steps taken."""
        return max(len(self.history) - 1, 0)
