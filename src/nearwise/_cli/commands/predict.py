"""``nearwise predict``: the known rows are held, and the new ones stream past them."""

from collections.abc import Callable
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.data import Columns, deliver, read, side_by_side, stream
from nearwise._cli.paths import check_paths, load_metric


@command("predict plants.metric plants.csv new.csv -o predictions.csv")
def predict(
    metric: o.MetricFile,
    known: Annotated[str, o.argument("KNOWN", "Rows with labels, such as the training file.")],
    new: Annotated[
        o.Text, o.argument("NEW", "Rows to predict. By default, the unlabelled rows of KNOWN.")
    ] = None,
    *,
    output: o.Output = "-",
    neighbors: Annotated[
        int | None,
        o.flag("--neighbors -k", "N", "For a quantity, the neighbours to average (5).", min=1),
    ] = None,
    roles: o.Roles,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Give each row a class with probabilities, or a quantity, from the known rows near it."""
    check_paths([metric, known, new, roles.labels], [output])
    loaded = load_metric(metric)
    data = read(known, roles, files, metric=loaded)
    labelled = data.y.known
    if new is None and labelled.all():
        raise ValueError(
            f"Every row of {data.name} has a label. Add a file of rows to predict: "
            "nearwise predict METRIC KNOWN NEW."
        )
    with console.working("Preparing the known rows"):
        answer = _predictor(loaded, data.X[labelled], data.y[labelled], neighbors)
    if new is None:
        ids = {data.id or "row": data.ids[~labelled]}
        deliver(output, [side_by_side(ids, answer(data.X[~labelled]))], as_json)
        return

    def answers(rows: Any) -> Columns:
        return side_by_side({rows.id or "row": rows.ids}, answer(rows.X))

    stream(answers, new, output, as_json, files, metric=loaded, id=roles.id, ignore=roles.ignore)


def _predictor(metric: Any, X: Any, y: Any, neighbors: int | None) -> Callable[[Any], Columns]:
    if y.regression:
        index = nw.NeighborIndex(metric, X)

        def quantity(rows: Any) -> Columns:
            near = y.values[index.search(rows, neighbors or 5).ids]
            return {"prediction": near.mean(axis=1), "spread": near.std(axis=1)}

        return quantity
    if neighbors is not None:
        console.note("-k has no effect on classes: every known row votes, by its distance.")
    classifier = nw.KernelKNNClassifier(metric).fit(X, y.values)

    def vote(rows: Any) -> Columns:
        shares = classifier.predict_proba(rows).round(12)
        each = {f"p({name})": share for name, share in zip(y.classes, shares.T, strict=True)}
        best = y.classes[shares.argmax(axis=1)]
        return {"prediction": best, "probability": shares.max(axis=1), **each}

    return vote
