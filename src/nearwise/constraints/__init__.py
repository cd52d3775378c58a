"""Weak supervision: tuples of rows, and ways to make and split them."""

from nearwise.constraints._sampling import (
    mine_pairs,
    mine_triplets,
    sample_pairs,
    sample_quadruplets,
    sample_triplets,
)
from nearwise.constraints._split import split_tuples
from nearwise.constraints._tuples import Pairs, Quadruplets, Triplets

__all__ = [
    "Pairs",
    "Quadruplets",
    "Triplets",
    "mine_pairs",
    "mine_triplets",
    "sample_pairs",
    "sample_quadruplets",
    "sample_triplets",
    "split_tuples",
]
