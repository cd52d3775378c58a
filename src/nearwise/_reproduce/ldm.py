"""The experiments of Yang, Jin, Sukthankar and Liu (AAAI 2006)."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer, StandardScaler, normalize
from sklearn.svm import SVC

from nearwise._index.kernel import KernelKNNClassifier
from nearwise._learners.ldm import LDM
from nearwise._learners.pgdm import PGDM
from nearwise._reproduce.data import five_classes, informative_words, multimodal_toy, read
from nearwise._reproduce.findings import Findings, ResultTable, spread
from nearwise.evaluation import precision_curve

TOY_DRAWS = 20
DRAWS = 3
FOLDS = 10

_RANKS = 20
_UNLABELLED = "LDM with unlabelled rows"
_PUBLISHED = {
    "toy": {"Euclidean": 71.0, "PGDM": 55.5, "LDM": 76.5},
    "images": {"EDM": 79.8, "PGDM": 77.8, "SVM": 73.8, "LDM": 81.0, _UNLABELLED: 82.0},
    "text": {"EDM": 91.8, "PGDM": 90.8, "SVM": 96.8, _UNLABELLED: 95.2},
}

# Takes the training rows and labels, and returns the map from raw rows to features.
Preparation = Callable[[Any, np.ndarray], Callable[[Any], np.ndarray]]


def _papers_ldm() -> LDM:
    return LDM(basis="eigen", solver="bound", regularization=0, scale=False)


def _papers_pgdm() -> PGDM:
    return PGDM(basis="eigen", regularization=0, scale=False)


def _published(experiment: str, name: str) -> str:
    return str(_PUBLISHED[experiment].get(name, "–"))


def toy(folder: Path, rng: np.random.Generator) -> Findings:
    """Figure 1: two classes of two interleaved modes each."""
    models = {
        "Euclidean": FunctionTransformer(),
        "PGDM": _papers_pgdm(),
        "LDM": _papers_ldm(),
        "Default PGDM()": PGDM(),
        "Default LDM()": LDM(),
    }
    accuracy = defaultdict(list)
    for _ in range(TOY_DRAWS):
        (X, y), (X_new, y_new) = multimodal_toy(100, rng), multimodal_toy(1000, rng)
        for name, model in models.items():
            knn = KNeighborsClassifier(3).fit(model.fit_transform(X, y), y)
            accuracy[name].append(100 * knn.score(model.transform(X_new), y_new))

    def draw(figure: Any) -> None:
        for ax, name in zip(figure.subplots(1, 3), _PUBLISHED["toy"], strict=True):
            model, Z = models[name], X_new[:400]
            if name != "Euclidean":  # The symmetric root of M, which leaves the axes in place.
                _, singular, axes = np.linalg.svd(model.components_)
                Z = Z @ (axes.T * singular @ axes)
            for label, marker in enumerate("o+"):
                ax.plot(*Z[y_new[:400] == label].T, marker, markersize=3, alpha=0.7)
            ax.set(title=f"{name}: {accuracy[name][-1]:.1f}%", xticks=[], yticks=[])
            ax.set_aspect("equal", adjustable="datalim")

    table = ResultTable(
        "ldm-toy",
        f"3-NN accuracy in % over {TOY_DRAWS} draws of 100 training rows.",
        ["Method", "Measured", "Published"],
        [[name, spread(values), _published("toy", name)] for name, values in accuracy.items()],
    )
    return Findings("LDM on a multimodal toy", [table], {"accuracy": accuracy}, {"ldm-toy": draw})


def images(folder: Path, rng: np.random.Generator) -> Findings:
    """Table 1 and figures 3 and 4, on standardised colour, edge and texture features."""
    X, y = read(folder, "corel_cet36.csv")
    return _compare("images", X, y, lambda rows, _: StandardScaler().fit(rows).transform, rng)


def text(folder: Path, rng: np.random.Generator) -> Findings:
    """Table 2 and figure 5, on the log counts of 100 words, in rows of length one."""

    def prepare(counts: Any, labels: np.ndarray) -> Callable[[Any], np.ndarray]:
        words = informative_words(counts, labels, 100)
        return lambda rows: normalize(np.log1p(rows[:, words].toarray()))

    return _compare("text", *read(folder, "news20_counts.npz"), prepare, rng)


def _classifiers(X: np.ndarray, y: np.ndarray, U: np.ndarray) -> dict[str, Any]:
    svm = GridSearchCV(SVC(), {"C": [1, 10, 100]}, cv=3)
    return {
        "EDM": KernelKNNClassifier().fit(X, y),
        "PGDM": KernelKNNClassifier(_papers_pgdm()).fit(X, y),
        "SVM": svm.fit(X, y),
        "LDM": KernelKNNClassifier(_papers_ldm(), bandwidth=1).fit(X, y),
        _UNLABELLED: KernelKNNClassifier(_papers_ldm(), bandwidth=1).fit(X, y, X_unlabeled=U),
        "Default LDM()": KernelKNNClassifier(LDM()).fit(X, y),
    }


def _compare(
    kind: str, X_all: Any, y_all: np.ndarray, prepare: Preparation, rng: np.random.Generator
) -> Findings:
    accuracy, curves = defaultdict(list), defaultdict(list)
    for _ in range(DRAWS):
        rows, others = five_classes(y_all, rng)
        folds = StratifiedKFold(FOLDS, shuffle=True, random_state=int(rng.integers(2**31)))
        for fold in folds.split(rows, y_all[rows]):
            train, test = (rows[side] for side in fold)
            y, y_new = y_all[train], y_all[test]
            features = prepare(X_all[train], y)
            X, X_new, U = (features(X_all[part]) for part in (train, test, others))
            models = _classifiers(X, y, U)
            for name, model in models.items():
                accuracy[name].append(100 * model.score(X_new, y_new))
                if name != "SVM":
                    embed = np.asarray if model.learner_ is None else model.learner_.transform
                    curves[name].append(precision_curve(embed(X_new), y_new, embed(X), y, k=_RANKS))
    means = {name: np.mean(folds, axis=0) for name, folds in curves.items()}

    def draw(figure: Any) -> None:
        from nearwise import plot

        left, right = figure.subplots(1, 2)
        plot.retrieval_curves(means, ax=left)
        _draw_phi(right, models["LDM"].learner_.pair_weights(X, y, min_weight=0), y)

    def at(name: str, rank: int) -> str:
        return f"{100 * means[name][rank - 1]:.1f}" if name in means else "–"

    table = ResultTable(
        f"ldm-{kind}",
        f"Accuracy and precision in %, over {FOLDS} folds of {DRAWS} draws of five classes.",
        ["Method", "Accuracy", "Published", "Precision@1", f"Precision@{_RANKS}"],
        [
            [name, spread(values), _published(kind, name), at(name, 1), at(name, _RANKS)]
            for name, values in accuracy.items()
        ],
    )
    values = {"accuracy": accuracy, "precision": means}
    return Findings(f"LDM on {kind}", [table], values, {f"ldm-{kind}": draw})


def _draw_phi(ax: Any, phi: Any, y: np.ndarray) -> None:
    from nearwise.plot._style import COLORS, open_frame

    partners = np.flatnonzero(y == y[0])[1:]
    ax.plot(phi[[0]].toarray()[0, partners], color=COLORS[0], label="LDM")
    ax.axhline(1 / len(partners), color=COLORS[1], linestyle="--", label="PGDM: uniform")
    ax.set(title="Pair weights of one row", xlabel="row of the same class", ylabel="φ")
    ax.legend(frameon=False, fontsize="small")
    open_frame(ax)
