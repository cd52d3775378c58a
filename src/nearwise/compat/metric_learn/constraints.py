"""Pairs, chunks and triplets from labels."""

import warnings
from typing import Any

import numpy as np

from nearwise._core.checks import check_number
from nearwise._core.nearest import class_members
from nearwise.compat.metric_learn._inputs import UNSET, as_count, class_codes, generator, renamed
from nearwise.constraints._sampling import mine_triplets, sample_pairs

__all__ = ["Constraints", "wrap_pairs"]


class Constraints:
    """Draws constraints from labels. Indices always refer to the original rows.

    Parameters
    ----------
    partial_labels : array of shape (n_samples,)
        Class labels. A negative number marks an unlabelled row, which is in no constraint.
    """

    def __init__(self, partial_labels: Any) -> None:
        self.partial_labels = np.asarray(partial_labels)

    def _codes(self) -> np.ndarray:
        return class_codes(self.partial_labels, len(self.partial_labels), partial=True)

    def positive_negative_pairs(
        self,
        n_constraints: Any = None,
        same_length: bool = False,
        random_state: Any = None,
        num_constraints: Any = UNSET,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Random pairs ``(a, b)`` of one class and ``(c, d)`` of two, as arrays of indices.

        There are `n_constraints` of each kind or, with a warning, all that exist. `same_length`
        cuts the longer kind to the length of the shorter.
        """
        count = renamed("num_constraints", num_constraints, "n_constraints", n_constraints)
        rng = generator(random_state)
        drawn = sample_pairs(self._codes(), count, unlabeled=-1, random_state=rng)
        kinds = []
        for name, pairs in (("positive", drawn.similar), ("negative", drawn.dissimilar)):
            pairs = rng.permuted(pairs, axis=1)
            # The original's pairs are ordered, so a mirror image counts as one more.
            kinds.append(np.concatenate([pairs, pairs[:, ::-1]])[:count])
            if len(kinds[-1]) < count:
                message = f"Only {len(kinds[-1])} {name} pairs exist, of {count} asked for."
                warnings.warn(message, stacklevel=2)
        length = min(map(len, kinds)) if same_length else None
        (a, b), (c, d) = (pairs[:length].T for pairs in kinds)
        return a, b, c, d

    def chunks(
        self,
        n_chunks: int = 100,
        chunk_size: int = 2,
        random_state: Any = None,
        num_chunks: Any = UNSET,
    ) -> np.ndarray:
        """Each row's chunk, or −1: `n_chunks` disjoint sets of `chunk_size` classmates."""
        n_chunks = renamed("num_chunks", num_chunks, "n_chunks", n_chunks)
        n_chunks = as_count("n_chunks", n_chunks, at_least=1)
        codes, rng = self._codes(), generator(random_state)
        if n_chunks > (most := possible_chunks(codes, chunk_size)):
            raise ValueError(
                f"The labels allow {most} chunks of {chunk_size} rows, not {n_chunks}. "
                "Lower n_chunks or chunk_size."
            )
        groups = [
            rng.permutation(rows)[len(rows) % chunk_size :].reshape(-1, chunk_size)
            for rows in class_members(codes)
            if codes[rows[0]] >= 0
        ]
        # Racing at equal rates gives each class that has rows left the same chance to be next.
        arrival = np.concatenate([rng.exponential(size=len(group)).cumsum() for group in groups])
        chunks = np.full(len(codes), -1)
        chunks[np.concatenate(groups)[np.argsort(arrival)[:n_chunks]].T] = np.arange(n_chunks)
        return chunks

    def generate_knntriplets(self, X: Any, k_genuine: int, k_impostor: int) -> np.ndarray:
        """Each row with each of its nearest classmates and each of its nearest other rows."""
        check_number("k_genuine", k_genuine, at_least=1, integer=True)
        check_number("k_impostor", k_impostor, at_least=1, integer=True)
        codes = self._codes()
        found = mine_triplets(X, codes, n_neighbors=k_genuine, n_negatives=k_impostor, unlabeled=-1)
        if found.n_tuples < np.count_nonzero(codes >= 0) * k_genuine * k_impostor:
            warnings.warn(
                f"Some classes are too small for k_genuine={k_genuine} and "
                f"k_impostor={k_impostor}, so their rows use the neighbours that exist.",
                stacklevel=2,
            )
        return found.indices[np.argsort(codes[found.indices[:, 0]], kind="stable")]


def possible_chunks(codes: np.ndarray, chunk_size: int) -> int:
    """How many disjoint chunks the classes can fill."""
    check_number("chunk_size", chunk_size, at_least=1, integer=True)
    return int((np.bincount(codes[codes >= 0]) // chunk_size).sum())


def wrap_pairs(X: Any, constraints: Any) -> tuple[np.ndarray, np.ndarray]:
    """The result of `positive_negative_pairs` as pairs of points, and their labels of ±1."""
    a, b, c, d = constraints
    indices = np.column_stack([np.concatenate([a, c]), np.concatenate([b, d])])
    return np.asarray(X)[indices], np.repeat([1, -1], [len(a), len(c)])
