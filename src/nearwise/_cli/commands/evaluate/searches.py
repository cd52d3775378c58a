"""Scoring a search: on judged queries, or on rows that a column marks as queries."""

from dataclasses import dataclass
from typing import Annotated, Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.data import read, read_collection
from nearwise._cli.methods import make_learners
from nearwise._cli.paths import load_metric
from nearwise._cli.scores import SAVED, cross_validated
from nearwise._cli.wording import worded
from nearwise.exceptions import Argument, LearnerName, Message

_SCORES = ("ndcg_at_k", "recall_at_k", "mrr", "precision_at_1", "map_at_r")


@dataclass
class Searches(o.JudgedFlags):
    """Which searches to score."""

    test: Annotated[
        o.Text,
        o.flag("--test", "COLUMN=VALUE", "Learn from the other rows, and search them.", o.SEARCH),
    ] = None
    cutoff: Annotated[
        int | None, o.flag("--cutoff", "N", "Depth of nDCG and recall; 10.", o.SEARCH, min=1)
    ] = None

    def applies_to(self, data: str) -> bool:
        """Whether there are searches to score, in place of folds of labelled rows."""
        if (judged := super().applies_to(data)) and self.test:
            raise ValueError("--test is for labelled rows. Give the test queries' --judgements.")
        if self.cutoff and not (judged or self.test):
            raise ValueError("--cutoff needs --queries and --judgements, or --test.")
        return judged or self.test is not None


def evaluate_search(
    first: str,
    data: str | None,
    searches: Searches,
    method: str | None,
    scoring: o.Scoring,
    training: o.TrainingFlags,
    learning: o.Learning,
    files: o.Files,
    as_json: bool,
) -> None:
    """``nearwise evaluate``, where `searches` applies."""
    if scoring.neighbors != o.Scoring().neighbors:
        raise ValueError("No neighbours vote in a search. For the depth of scores, use --cutoff.")
    if data is None:
        default = "auto" if searches.test else "adapter"
        ((name, learner),) = make_learners([method or default], learning).items()
        reading = {}
    else:
        name, learner = SAVED, load_metric(first)
        reading = {"metric": learner}
    k, path = searches.cutoff or 10, data or first
    if searches.test:
        rows, tested = _marked_rows(path, searches.test, training, files, reading)
        # Folds that are given as positions count the labelled rows only.
        cv = [tuple(side[rows.y.known].nonzero()[0] for side in (~tested, tested))]
        found = cross_validated(rows, {name: learner}, scoring, learning, cv=cv, k=k)
        results = {name: result.mean for name, result in found.items()}
        sizes = {"queries": int(tested.sum()), "documents": int((~tested).sum())}
    else:
        collection = read_collection(path, searches, training, files, split="test", **reading)
        with console.working("Scoring"):
            both = collection.evaluate(
                learner, k=k, cv=scoring.folds, random_state=learning.seed, n_jobs=learning.jobs
            )
        results = {"cosine": both["before"], name: both["after"]}
        sizes = {"queries": len(collection.queries), "documents": len(collection.documents)}
        if hasattr(learner, "fit_queries"):
            console.note(f"Each query was held out of one of {scoring.folds} fits.")
    _show(path, results, sizes, k, as_json)


def _marked_rows(
    path: str, test: str, training: o.TrainingFlags, files: o.Files, reading: dict[str, Any]
) -> tuple[Any, Any]:
    """The rows, and which of them --test names."""
    column, equals, value = (part.strip() for part in test.partition("="))
    if not (column and equals):
        raise ValueError(f"--test takes COLUMN=VALUE, such as split=test; got {test!r}.")
    if training.pairs or training.triplets:
        raise ValueError("--test needs labels. Leave it out to score pairs or triplets.")
    ignore = [*(training.ignore or []), *([] if reading else [column])]
    try:
        rows = read(path, training, files, keep=[column], ignore=ignore, **reading)
    except ValueError as error:
        raise ValueError(Message.of(error).worded(_as_flag)) from error
    (cells,) = rows.kept.values()
    if (tested := cells == value).all() or not tested.any():
        examples = ", ".join(map(repr, list(dict.fromkeys(cells))[:3]))
        raise ValueError(
            f"--test {test} must name some rows and not all, but the column holds {examples}."
        )
    return rows, tested


def _as_flag(named: Argument | LearnerName) -> str:
    """The reader knows the column of --test as one to keep, which is not what the user typed."""
    return "--test" if named.name == "keep" else worded(Message("{named}", named=named))


def _show(path: str, results: dict[str, Any], sizes: dict[str, int], k: int, as_json: bool) -> None:
    if as_json:
        means = {name: {"mean": scores} for name, scores in results.items()}
        console.print_json(sizes | {"cutoff": k, "results": means})
        return
    console.say(
        f"{path}: {sizes['queries']:,} queries searching {sizes['documents']:,} rows. "
        "Higher is better."
    )
    console.say()
    given = next(iter(results.values()))
    described = nw.report.describe_scores(given, k=k)
    keys = [key for key in _SCORES if key in given] or ["knn_r2"]
    rows = (
        [described[key][0], *(f"{scores[key]:.4f}" for scores in results.values())] for key in keys
    )
    console.print_table(["", *results], rows)
