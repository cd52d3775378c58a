"""The experiments of Qi, Tang, Zha, Chua and Zhang (ICML 2009)."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from nearwise._learners.covariance import Covariance
from nearwise._learners.itml import ITML
from nearwise._learners.lmnn import LMNN
from nearwise._learners.sdml import SDML
from nearwise._reproduce.data import five_classes, read
from nearwise._reproduce.findings import Findings, ResultTable, draw_lines, spread

REPEATS = 5
STRENGTHS = (0.5, 0.9, 0.98)  # The paper's η, as a share of the most that keeps P definite.
ALPHAS = (0.001, 0.01, 0.1)
IMAGE_ROWS = (20, 30, 40, 50, 60)

_SETS = {"iris": "iris", "ionosphere": "ionosphere.csv", "wine": "wine", "sonar": "sonar.csv"}
_PUBLISHED_ERRORS = {
    "Euclidean": (4.00, 14.86, 4.50, 18.27),
    "Inverse covariance": (8.67, 17.71, 43.82, 39.42),
    "LMNN": (3.34, 14.29, 2.25, 14.42),
    "ITML": (3.00, 17.14, 3.94, 23.56),
    "SDML, identity prior": (2.00, 13.71, 0.56, 16.35),
    "SDML, covariance prior": (2.00, 12.00, 0.00, 13.46),
}
_PUBLISHED_SECONDS = {
    "LMNN": (1.230, 6.440, 2.82, 10.46),
    "ITML": (0.01545, 0.02087, 0.3945, 1.3598),
    "SDML, identity prior": (0.0071, 0.0083, 0.058, 0.098),
}


def _methods() -> dict[str, list[Any]]:
    """Each method's candidate settings. The paper gives no η or λ, so those are validated."""
    papers = {
        f"SDML, {prior} prior": [
            SDML(prior=prior, dissimilar_weight=1, strength=s, alpha=a, regularization=1e-6)
            for s in STRENGTHS
            for a in ALPHAS
        ]
        for prior in ("identity", "covariance")
    }
    return {
        "Euclidean, raw": [FunctionTransformer()],
        "Euclidean": [StandardScaler()],
        "Inverse covariance": [Covariance()],
        "LMNN": [LMNN()],
        "ITML": [ITML()],
        **papers,
        "Default SDML()": [SDML()],
    }


def _fit(model: Any, X: np.ndarray, y: np.ndarray) -> tuple[Any, float]:
    model = clone(model)
    start = time.process_time()
    return model.fit(X, y), time.process_time() - start


def _error(model: Any, X: np.ndarray, y: np.ndarray, known: np.ndarray, new: np.ndarray) -> float:
    Z = model.transform(X)
    return 100 * (1 - KNeighborsClassifier(3).fit(Z[known], y[known]).score(Z[new], y[new]))


def _validated(candidates: list[Any], X: np.ndarray, y: np.ndarray) -> Any:
    if len(candidates) == 1:
        return candidates[0]
    folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(X, y))

    def error(model: Any) -> float:
        return sum(_error(_fit(model, X[a], y[a])[0], X, y, a, b) for a, b in folds)

    return min(candidates, key=error)


def uci(folder: Path, rng: np.random.Generator) -> Findings:
    """Tables 1 and 2: error and training time on four UCI sets."""
    methods = _methods()
    errors: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in methods}
    seconds: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in methods}
    for title, file in _SETS.items():
        X, y = read(folder, file)
        seed = int(rng.integers(2**31))
        folds = RepeatedStratifiedKFold(n_splits=2, n_repeats=REPEATS, random_state=seed)
        for train, test in folds.split(X, y):
            for name, candidates in methods.items():
                model, took = _fit(_validated(candidates, X[train], y[train]), X[train], y[train])
                errors[name][title].append(_error(model, X, y, train, test))
                seconds[name][title].append(took)

    def beside(ours: list[str], published: Any, form: str) -> list[str]:
        if published is None:
            return ours
        return [f"{cell} ({value:{form}})" for cell, value in zip(ours, published, strict=True)]

    accuracy = [
        [name, *beside([spread(e) for e in by_set.values()], _PUBLISHED_ERRORS.get(name), ".2f")]
        for name, by_set in errors.items()
    ]
    ms = {
        name: 1e3 * np.median(list(seconds[name].values()), axis=1) for name in _PUBLISHED_SECONDS
    }
    published = {name: 1e3 * np.array(values) for name, values in _PUBLISHED_SECONDS.items()}
    times = [
        [name, *beside([f"{t:.1f}" for t in ms[name]], published[name], ",.0f")] for name in ms
    ]
    base = "SDML, identity prior"
    for name in ("LMNN", "ITML"):
        ratios = [f"{ratio:.1f}" for ratio in ms[name] / ms[base]]
        times.append([f"{name} ÷ SDML", *beside(ratios, published[name] / published[base], ".0f")])
    header, note = ["Method", *_SETS], "Published values are in brackets."
    tables = [
        ResultTable(
            "sdml-errors", f"3-NN error in % over {REPEATS} × 2 folds. {note}", header, accuracy
        ),
        ResultTable("sdml-times", f"Median CPU milliseconds of one fit. {note}", header, times),
    ]
    return Findings("SDML on four UCI sets", tables, {"errors": errors, "seconds": seconds})


def images(folder: Path, rng: np.random.Generator) -> Findings:
    """Figures 4 and 5: error and time when the metric is learned from few images."""
    X_all, y_all = read(folder, "corel_cm225.npz")
    methods = {name: models for name, models in _methods().items() if name != "Euclidean, raw"}
    errors = {name: np.empty((REPEATS, len(IMAGE_ROWS))) for name in methods}
    seconds = {name: np.empty((REPEATS, len(IMAGE_ROWS))) for name in methods}
    train, validation, test = np.split(np.arange(500), [250, 350])
    for repeat in range(REPEATS):
        # The classes take turns, so that every prefix of the rows is balanced.
        rows = five_classes(y_all, rng)[0].reshape(5, 100).T.ravel()
        X, y = X_all[rows], y_all[rows]
        for place, n in enumerate(IMAGE_ROWS):
            for name, candidates in methods.items():
                fits = [_fit(candidate, X[:n], y[:n]) for candidate in candidates]
                scores = [_error(model, X, y, train, validation) for model, _ in fits]
                model, seconds[name][repeat, place] = fits[int(np.argmin(scores))]
                errors[name][repeat, place] = _error(model, X, y, train, test)
    ratios = np.array(IMAGE_ROWS) / X_all.shape[1]

    def draw(figure: Any) -> None:
        left, right = figure.subplots(1, 2)
        means = {name: values.mean(axis=0) for name, values in errors.items()}
        draw_lines(left, ratios, means, xlabel="n / d", ylabel="3-NN error, %")
        medians = {name: 1e3 * np.median(values, axis=0) for name, values in seconds.items()}
        draw_lines(right, ratios, medians, xlabel="n / d", ylabel="one fit, ms", yscale="log")
        right.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))

    table = ResultTable(
        "sdml-images",
        f"3-NN error in % by n / d, over {REPEATS} draws of five classes.",
        ["Method", *(f"{ratio:.2f}" for ratio in ratios)],
        [[name, *map(spread, values.T)] for name, values in errors.items()],
    )
    values = {"ratios": ratios, "errors": errors, "seconds": seconds}
    return Findings("SDML on few images", [table], values, {"sdml-images": draw})


def concentration(folder: Path, rng: np.random.Generator) -> Findings:
    """Figures 1 to 3: how nearly sparse the inverse covariance of colour moments is."""
    X, y = read(folder, "corel_cm225.npz")
    sizes = np.abs(np.linalg.pinv(np.cov(X[five_classes(y, rng)[0]].T), hermitian=True))
    sizes /= sizes.max()
    diagonal, mean = np.diag(sizes), sizes.mean()
    values = {
        "mean": mean,
        "below_mean": 100 * np.mean(sizes < mean),
        "diagonal_leads": 100 * np.mean(sizes.argmax(axis=1) == np.arange(len(sizes))),
        "diagonal_above_mean": 100 * np.mean(diagonal > mean),
    }
    rows = [
        ["Mean entry", f"{mean:.3f}", "0.009"],
        ["Entries below the mean", f"{values['below_mean']:.1f}%", "81.6%"],
        ["Rows whose largest entry is the diagonal", f"{values['diagonal_leads']:.1f}%", "89.8%"],
        ["Diagonal entries above the mean", f"{values['diagonal_above_mean']:.1f}%", "100%"],
    ]

    def draw(figure: Any) -> None:
        left, middle, right = figure.subplots(1, 3)
        left.hist(sizes.ravel(), bins=50, log=True)
        left.set(xlabel="size of entry", ylabel="entries")
        middle.plot(sizes.argmax(axis=1), ".", markersize=3)
        middle.set(xlabel="row", ylabel="column of its largest entry")
        right.semilogy(diagonal, ".", markersize=4)
        right.axhline(mean, color="black", linestyle="--", label="mean of all entries")
        right.set(xlabel="feature", ylabel="diagonal entry", ylim=(min(mean, *diagonal) / 3, None))
        right.legend(frameon=False, loc="lower right")

    caption = "The absolute inverse covariance of 500 images, scaled to a largest entry of 1."
    table = ResultTable("sdml-concentration", caption, ["Quantity", "Measured", "Published"], rows)
    return Findings("The concentration matrix", [table], values, {"sdml-concentration": draw})
