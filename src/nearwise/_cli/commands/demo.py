"""``nearwise demo``: the main job, on the data sets that scikit-learn ships."""

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command

_DATA = ("iris", "wine", "breast_cancer", "digits")
_FOLDS, _NEIGHBORS = 5, 3


@command("demo")
def demo(seed: o.Seed = 0, as_json: o.Json = False) -> None:
    """Learn metrics on bundled data, and show the accuracy before and after."""
    import numpy as np
    from sklearn import datasets
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=seed)
    spaces = {"euclidean": "passthrough", "standardised": StandardScaler(), "sdml": nw.SDML()}
    results, rows = {}, []
    with console.working("Learning (the first run also compiles the solver)") as show:
        for name in _DATA:
            show(name)
            X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
            scores = {}
            for space, step in spaces.items():
                model = make_pipeline(step, KNeighborsClassifier(_NEIGHBORS))
                scores[space] = cross_val_score(model, X, y, cv=folds, error_score="raise")
            results[name] = {s: {"mean": v.mean(), "std": v.std(ddof=1)} for s, v in scores.items()}
            cells = (f"{100 * v.mean():.1f} ± {100 * v.std(ddof=1):.1f}" for v in scores.values())
            rows.append([name, f"{len(X):,} × {X.shape[1]}", *cells])
    if as_json:
        console.print_json({"folds": _FOLDS, "neighbors": _NEIGHBORS, "accuracy": results})
        return
    means = (np.mean([result[space]["mean"] for result in results.values()]) for space in spaces)
    rows.append(["mean", "", *(f"{100 * mean:.1f}" for mean in means)])
    console.say(f"Accuracy of the {_NEIGHBORS} nearest neighbours, in %, on held-out rows.")
    console.say(f"The metric is learned inside each of {_FOLDS} folds; ± is the spread over them.")
    console.say()
    console.print_table(
        ["data", "size", "before: raw", "standardised", "after: SDML"], rows, "lllll"
    )
    console.say()
    console.say("On your own table: nearwise fit data.csv --label COLUMN -o data.metric")
