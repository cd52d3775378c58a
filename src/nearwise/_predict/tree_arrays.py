"""LightGBM's trees as arrays, so that a few rows can be predicted without importing LightGBM."""

import re
from typing import NamedTuple

import numpy as np

from nearwise._core.blocks import row_slices

_WALKS_AT_ONCE = 2**16  # Pairs of a row and a tree. So many stay in the processor's cache.


class TreeArrays(NamedTuple):
    """The splits of all trees, numbered in turn. A negative child ``~i`` is leaf `i` of all."""

    n_outputs: int
    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray  # A number goes left if it is at most this.
    children: np.ndarray  # The left and the right one of each split.
    # A category goes left if its code's flag is set. A split of numbers has no flags.
    first_flags: np.ndarray
    flag_counts: np.ndarray
    flags: np.ndarray
    leaf_values: np.ndarray

    @classmethod
    def of(cls, text: str) -> "TreeArrays":
        """From LightGBM's text, for trees whose inputs are never missing."""

        def values(key: str, dtype: type = np.int64) -> np.ndarray:
            return np.fromstring(" ".join(re.findall(f"\n{key}=(.+)", text)), dtype, sep=" ")

        n_leaves, n_sets = values("num_leaves"), values("num_cat")
        n_splits = n_leaves - 1
        first_leaves, first_splits = _starts(n_leaves), _starts(n_splits)
        tree = np.arange(len(n_leaves)).repeat(n_splits)
        own = np.column_stack([values("left_child"), values("right_child")])
        children = own + np.where(own < 0, -first_leaves[tree, None], first_splits[tree, None])

        # The threshold of a split by category is the number of a set of codes within its tree.
        # A set is some 32-bit words. Each tree lists where its sets begin, counting from 0 again.
        thresholds, by_category = values("threshold", float), values("decision_type") % 2 == 1
        word_counts = np.diff(values("cat_boundaries"))
        set_sizes = 32 * word_counts[word_counts > 0]
        sets = _starts(n_sets)[tree[by_category]] + thresholds[by_category].astype(np.int64)
        first_flags, flag_counts = np.zeros((2, len(tree)), np.int64)
        first_flags[by_category] = _starts(set_sizes)[sets]
        flag_counts[by_category] = set_sizes[sets]
        words = values("cat_threshold").astype("<u4")
        return cls(
            int(values("num_tree_per_iteration")[0]),
            np.where(n_splits > 0, first_splits, ~first_leaves),
            values("split_feature"),
            thresholds,
            children,
            first_flags,
            flag_counts,
            np.unpackbits(words.view(np.uint8), bitorder="little").astype(bool),
            values("leaf_value", float),
        )

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        """Each row's sum of leaves for each output, to the last bit as LightGBM gives it."""
        scores = np.empty((len(inputs), self.n_outputs))
        for at in row_slices(len(inputs), _WALKS_AT_ONCE // len(self.roots) + 1):
            leaves = self.leaf_values[self._leaves(inputs[at])]
            # Unlike a sum, a cumulative sum adds the trees strictly in order.
            scores[at] = leaves.reshape(len(leaves), -1, self.n_outputs).cumsum(axis=1)[:, -1]
        return scores

    def _leaves(self, inputs: np.ndarray) -> np.ndarray:
        """The leaf that each row reaches in each tree. All rows descend a level at a time."""
        reached = np.tile(self.roots, len(inputs))
        walking = np.flatnonzero(reached >= 0)
        while len(walking):
            splits = reached[walking]
            values = inputs[walking // len(self.roots), self.features[splits]]
            goes_left = values <= self.thresholds[splits]
            at = np.flatnonzero(self.flag_counts[splits])
            codes = values[at].astype(np.int64)
            is_listed = codes < self.flag_counts[splits[at]]
            goes_left[at] = is_listed & self.flags[self.first_flags[splits[at]] + codes * is_listed]
            reached[walking] = following = self.children[splits, 1 - goes_left]
            walking = walking[following >= 0]
        return ~reached.reshape(len(inputs), -1)


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.asarray(np.cumsum(sizes) - sizes)
