"""Splitting a problem into the connected components of ``|P_ij| > alpha_ij``, which is exact."""

from collections.abc import Iterator

import numpy as np

from nearwise._core.nearest import class_members

# Components are solved together up to this size. Larger bundles save calls, but sweep over zeros.
_BUNDLE = 64


def dense_components(linked: np.ndarray) -> np.ndarray:
    """A component label for each variable, from a symmetric boolean matrix."""
    labels = np.arange(len(linked))
    unseen = np.array(linked.any(axis=1))
    while unseen.any():
        frontier = np.array([root := unseen.argmax()])
        while len(frontier):
            labels[frontier], unseen[frontier] = root, False
            frontier = np.flatnonzero(linked[frontier].any(axis=0) & unseen)
    return labels


def blocks(labels: np.ndarray) -> Iterator[np.ndarray]:
    """The variables to solve together, largest component first; lone variables are left out.

    Tiny components share a block, because a call's overhead would exceed their work.
    """
    linked = np.flatnonzero(np.bincount(labels)[labels] > 1)
    bundle = linked[:0]
    for members in sorted(class_members(labels[linked]), key=len, reverse=True):
        if len(bundle) and len(bundle) + len(members) > _BUNDLE:
            yield bundle
            bundle = linked[:0]
        bundle = np.append(bundle, linked[members])
    if len(bundle):
        yield bundle


def separate(block: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Zero a bundle's entries between components, in place, as they are in the solution."""
    if labels[0] != labels[-1]:
        block[labels[:, None] != labels] = 0
    return block
