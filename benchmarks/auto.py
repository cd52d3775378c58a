"""Where AutoMetric's time goes, and what it makes of a few pairs."""

import cProfile
import pstats

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

import nearwise as nw
from benchmarks import protocol
from benchmarks.harness import Table, timed
from nearwise.constraints import sample_pairs

SETS = ("sonar", "prostate", "satellite", "isolet", "usps", "letter")
# Functions that do not call one another, so that their times add up.
PARTS = {
    "LDM steps": ("lbfgs.py", "minimize"),
    "Neighbour searches": ("nearest.py", "nearest"),
    "Kernel gradients": ("gradients.py", "gradient_axes"),
    "Principal axes": ("projections.py", "principal_metric"),
}
PAIR_SETS = ("vehicle", "ionosphere", "corel_cet36", "corel_cm225", "letter", "isolet")
PAIRS = 180


def run(options):
    if options.wants("pairs"):
        yield few_pairs(options)
    if any(map(options.wants, SETS)):
        yield profile_fits(options)


def precision(Z, y):
    """The percentage of each row's ten nearest rows that are of its class."""
    found = NearestNeighbors(n_neighbors=10).fit(Z).kneighbors(return_distance=False)
    return 100 * np.mean(y[found] == y[:, None])


def few_pairs(options):
    rows = []
    for name in PAIR_SETS:
        X, y = protocol.load(name, options.data)
        X, scores = scale(X), []
        for seed in range(3):
            rng = np.random.default_rng(seed)
            seen, unseen = np.array_split(rng.permutation(len(y)), 2)
            drawn = np.array([rng.choice(len(seen), 2, replace=False) for _ in range(PAIRS)])
            alike = np.equal(*y[seen][drawn].T)
            at_random = nw.Pairs(drawn[alike], drawn[~alike], n_samples=len(seen))
            balanced = sample_pairs(y[seen], PAIRS // 2, random_state=rng)
            learners = (nw.AutoMetric().fit(X[seen], pairs) for pairs in (at_random, balanced))
            spaces = [X[unseen], *(learner.transform(X[unseen]) for learner in learners)]
            scores.append([precision(Z, y[unseen]) for Z in spaces])
        rows.append([name, *(f"{score:.1f}" for score in np.mean(scores, axis=0))])
    return Table("auto-pairs", ["Set", "Standardised", "Random pairs", "Half of them alike"], rows)


def profile_fits(options):
    rows = []
    for name in filter(options.wants, SETS):
        most = None if name == "letter" else 2000
        X, y, _, _ = next(protocol.splits(*protocol.load(name, options.data, most)))

        def fit(X=X, y=y):
            return nw.AutoMetric().fit(X, y)

        fit()
        (profile := cProfile.Profile()).runcall(fit)
        stats = pstats.Stats(profile)
        shares = [
            sum(t[3] for (f, _, n), t in stats.stats.items() if f.endswith(file) and n == function)
            / stats.total_tt
            for file, function in PARTS.values()
        ]
        size = f"{name}, {len(X):,} × {X.shape[1]:,}"
        rows.append([size, f"{timed(fit)[0]:.2f}", *(f"{s:.0%}" for s in shares)])
    return Table("auto-profile", ["Training rows", "One thread, s", *PARTS], rows)
