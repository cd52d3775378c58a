"""Reading one kind of tuple as another, so that each learner takes every kind."""

import numpy as np

from nearwise.constraints._tuples import Pairs, Quadruplets, Tuples, pair_keys

_PARTNERS = 10  # Comparisons made from each pair: all of them would grow quadratically.


def as_pairs(tuples: Tuples) -> Pairs:
    """Near pairs as similar and far pairs as dissimilar; one seen as both takes its net weight."""
    if isinstance(tuples, Pairs):
        return tuples
    n, indices = tuples.n_samples, as_quadruplets(tuples).indices
    keys = np.concatenate([pair_keys(indices[:, :2], n), pair_keys(indices[:, 2:], n)])
    unique, inverse = np.unique(keys, return_inverse=True)
    net = np.bincount(inverse, np.concatenate([tuples.weights, -tuples.weights]), len(unique))
    pairs, net = np.column_stack(np.divmod(unique, n))[net != 0], net[net != 0]
    return Pairs.from_labeled(pairs, net > 0, n_samples=n, weights=np.abs(net))


def as_quadruplets(tuples: Tuples) -> Quadruplets:
    """Triplets exactly; from pairs, each similar pair against several dissimilar ones."""
    if isinstance(tuples, Quadruplets):
        return tuples
    if not isinstance(tuples, Pairs):
        indices = tuples.indices[:, [0, 1, 0, 2]]
        return Quadruplets(indices, n_samples=tuples.n_samples, weights=tuples.weights)
    near, far = tuples.similar, tuples.dissimilar
    if min(len(near), len(far)) == 0:
        raise ValueError("Comparisons need both similar and dissimilar pairs. Add the other kind.")
    # Each pair of the commoner kind meets a few consecutive pairs of the other, which so all get an
    # equal share of the comparisons.
    longest = max(len(near), len(far))
    steps = np.arange(min(_PARTNERS, len(near), len(far)))
    many = np.repeat(np.random.default_rng(0).permutation(longest), len(steps))
    few = (np.arange(longest)[:, None] + steps).ravel()
    i, j = (many, few % len(far)) if len(near) == longest else (few % len(near), many)
    weights = tuples.similar_weights[i] * tuples.dissimilar_weights[j]
    return Quadruplets(np.hstack([near[i], far[j]]), n_samples=tuples.n_samples, weights=weights)
