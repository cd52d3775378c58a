"""Calls that metric-learn and nearwise.compat.metric_learn both answer.

The real package's answers are kept in ml_recorded.json. To record them again, run this file with
an interpreter that has metric-learn 0.7.0, scikit-learn 1.2.2 and NumPy 1.
"""

import inspect
import json
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from sklearn.datasets import load_iris, load_wine

RECORD = Path(__file__).with_name("ml_recorded.json")


def problem(name):
    """Raw features, with tuples of each size. Wine's columns differ in size a thousandfold."""
    X, y = {"iris": load_iris, "wine": load_wine}[name](return_X_y=True)
    rng = np.random.RandomState(0)
    X = X + 0.01 * rng.standard_normal(X.shape)  # No ties among neighbours.
    rows = np.array([rng.choice(len(X), 4, replace=False) for _ in range(1500)])
    a, b, c, d = y[rows].T
    return SimpleNamespace(
        X=X,
        y=y,
        indices=rows[:150, :2],
        pairs=X[rows[:150, :2]],
        signs=np.where(a == b, 1, -1)[:150],
        triplets=X[rows[(a == b) & (a != c), :3]],
        quadruplets=X[rows[(a == b) & (c != d)]],
        bases=np.vstack([np.eye(X.shape[1]), rng.standard_normal((20, X.shape[1]))]) / X.std(0),
    )


def _pairs(learner, p, **options):
    return learner.fit(p.pairs, p.signs, **options)


def _scml(ml, p):
    learner = ml.SCML(basis=p.bases, random_state=0)
    # The original raises on an array for `basis`, so it is handed the same bases this way.
    learner._initialize_basis = lambda *_: (p.bases, len(p.bases))
    return learner.fit(p.triplets)


FITS = {
    "Covariance": lambda ml, p: ml.Covariance().fit(p.X),
    "Covariance singular": lambda ml, p: ml.Covariance().fit(np.c_[p.X, p.X[:, 0], 0 * p.y]),
    "RCA": lambda ml, p: ml.RCA().fit(p.X, p.y - 1),
    "RCA 2": lambda ml, p: ml.RCA(2).fit(p.X, p.y),
    "ITML": lambda ml, p: _pairs(ml.ITML(), p),
    "ITML exact": lambda ml, p: _pairs(ml.ITML(0.05, 3000, 1e-7, "covariance"), p, bounds=[2, 30]),
    "ITML random": lambda ml, p: _pairs(ml.ITML(prior="random", random_state=0), p),
    "LSML": lambda ml, p: ml.LSML().fit(p.quadruplets),
    "LSML covariance": lambda ml, p: ml.LSML(prior="covariance").fit(p.quadruplets),
    "MMC": lambda ml, p: _pairs(ml.MMC(), p),
    "MMC diagonal": lambda ml, p: _pairs(ml.MMC(diagonal=True), p),
    "SDML": lambda ml, p: _pairs(ml.SDML(1e-3, prior="covariance"), p),
    "SCML": _scml,
    "LMNN": lambda ml, p: ml.LMNN().fit(p.X, p.y),
    "LMNN pull": lambda ml, p: ml.LMNN(n_neighbors=2, regularization=0.8).fit(p.X, p.y),
    "NCA": lambda ml, p: ml.NCA(n_components=2, max_iter=3).fit(p.X, p.y),
    "NCA random": lambda ml, p: ml.NCA("random", max_iter=3, random_state=0).fit(
        p.X / p.X.std(0), p.y
    ),
    "MLKR": lambda ml, p: ml.MLKR(3, max_iter=3).fit(p.X / p.X.std(0), p.y),
}


def _fitted(ml, p):
    return _pairs(ml.ITML(max_iter=3), p)


ERRORS = {
    "not fitted": lambda ml, p: ml.ITML().predict(p.pairs),
    "no metric yet": lambda ml, p: ml.NCA().get_metric(),
    "no threshold yet": lambda ml, p: ml.MMC().set_threshold(1),
    "threshold text": lambda ml, p: _fitted(ml, p).set_threshold("a"),
    "threshold list": lambda ml, p: _fitted(ml, p).set_threshold([1]),
    "strategy": lambda ml, p: _fitted(ml, p).calibrate_threshold(p.pairs, p.signs, "best"),
    "no min_rate": lambda ml, p: _pairs(ml.MMC(), p, calibration_params={"strategy": "max_tpr"}),
    "pair labels": lambda ml, p: ml.ITML().fit(p.pairs, 2 * p.signs),
    "too few labels": lambda ml, p: ml.ITML().fit(p.pairs, p.signs[1:]),
    "three bounds": lambda ml, p: _pairs(ml.ITML(), p, bounds=[1, 2, 3]),
    "tuple size": lambda ml, p: ml.LSML().fit(p.triplets),
    "NaN": lambda ml, p: ml.SCML().fit(p.triplets * np.nan),
    "no tuples": lambda ml, p: ml.SCML().fit(p.triplets[:0]),
    "no preprocessor": lambda ml, p: ml.ITML().fit(p.indices, p.signs),
    "index too large": lambda ml, p: ml.ITML(preprocessor=p.X[:5]).fit(p.indices, p.signs),
    "preprocessor type": lambda ml, p: ml.ITML(preprocessor=3).fit(p.indices, p.signs),
    "prior name": lambda ml, p: _pairs(ml.ITML(prior="best"), p),
    "prior shape": lambda ml, p: _pairs(ml.ITML(prior=np.eye(3)), p),
    "prior negative": lambda ml, p: _pairs(ml.SDML(prior=-np.eye(4)), p),
    "prior singular": lambda ml, p: ml.LSML(prior=np.ones((4, 4))).fit(p.quadruplets),
    "prior asymmetric": lambda ml, p: _pairs(ml.ITML(prior=np.triu(np.ones((4, 4)))), p),
    "init negative": lambda ml, p: _pairs(ml.MMC(init=-np.eye(4)), p),
    "init rows": lambda ml, p: ml.NCA(np.eye(4)[:2], 3).fit(p.X, p.y),
    "init lda": lambda ml, p: ml.MLKR(init="lda").fit(p.X, p.y),
    "n_components": lambda ml, p: ml.LMNN(n_components=5).fit(p.X, p.y),
    "embedding": lambda ml, p: ml.LFDA(embedding_type="best"),
    "basis name": lambda ml, p: ml.SCML(basis="lda").fit(p.triplets),
    "basis shape": lambda ml, p: ml.SCML(basis=np.eye(3)).fit(p.triplets),
    "n_basis": lambda ml, p: ml.SCML(n_basis=2.5).fit(p.triplets),
    "columns": lambda ml, p: _fitted(ml, p).transform(p.X[:, :2]),
    "one point": lambda ml, p: _fitted(ml, p).transform(p.X[0]),
    "metric of matrices": lambda ml, p: _fitted(ml, p).get_metric()(p.X[:2], p.X[:2]),
    "too many chunks": lambda ml, p: ml.Constraints(p.y).chunks(),
}


def error_name(call, ml, p):
    try:
        call(ml, p)
    except Exception as error:
        return type(error).__name__
    return None


def signatures(cls):
    """Each public method's parameters in order, with their defaults."""
    own = ("get_metric", "get_mahalanobis_matrix", "set_threshold", "__init__")
    return {
        name: ", ".join(
            p.name if p.default is p.empty else f"{p.name}={p.default!r}"
            for p in inspect.signature(method).parameters.values()
        )
        for name, method in inspect.getmembers(cls, inspect.isfunction)
        if name in own or not name.startswith(("_", "get_", "set_"))
    }


def _answers(ml, p):
    answers = {}
    for name, fit in FITS.items():
        learner = fit(ml, p)
        fitted = {k: v for k, v in vars(learner).items() if k.endswith("_")}
        answers[name] = {"attributes": " ".join(sorted(fitted))}
        for key in {"components_", "bounds_", "threshold_"} & set(fitted):
            answers[name][key] = np.real_if_close(fitted[key]).tolist()
    return answers


if __name__ == "__main__":
    import metric_learn

    warnings.simplefilter("ignore")
    classes = [name for name in metric_learn.__all__ if name != "__version__"]
    record = {
        "signatures": {name: signatures(getattr(metric_learn, name)) for name in classes},
        "errors": {
            k: error_name(call, metric_learn, problem("iris")) for k, call in ERRORS.items()
        },
        **{name: _answers(metric_learn, problem(name)) for name in ("iris", "wine")},
    }
    short = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.10g}"))
    RECORD.write_text(json.dumps(short, sort_keys=True) + "\n")
