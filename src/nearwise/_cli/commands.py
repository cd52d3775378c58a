"""The commands' arguments and help. Each imports its work only when it runs."""

from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import nearwise
from nearwise._cli import options as o
from nearwise._cli.options import argument, flag


class _PlainHelp:
    """Typer would list --help as if it took a <bool>."""

    def get_help_option(self, ctx: Any) -> Any:
        if (option := super().get_help_option(ctx)) is not None:  # type: ignore[misc]
            option.metavar = " "
        return option


class _Group(_PlainHelp, TyperGroup):
    pass


class _Command(_PlainHelp, TyperCommand):
    pass


app = typer.Typer(
    cls=_Group,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Try it: nearwise demo",
)


def _command(*examples: str) -> Callable[[Callable[..., None]], Any]:
    epilog = "\n\n".join(f"Example: nearwise {example}" for example in examples)
    return lambda function: app.command(cls=_Command, epilog=epilog)(o.with_groups(function))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nearwise {nearwise.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, flag("--version", "", "Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Learn what "near" means from a table, then find the rows most like a row, and why."""


@_command("demo")
def demo(seed: o.Seed = 0, as_json: o.Json = False) -> None:
    """Learn metrics on bundled data, and show the accuracy before and after."""
    from nearwise._cli.demo import run

    run(seed, as_json)


@_command(
    "fit plants.csv --label species --id tag -o plants.metric",
    "fit items.xlsx --id sku --pairs pairs.csv -m sdml --set alpha=0.1 -o items.metric",
)
def fit(
    data: o.DataFile,
    *,
    output: Annotated[str, flag("--output -o", "FILE", "The metric file to write.")],
    method: o.Method = None,
    report: o.Report = None,
    scheduler: o.Scheduler = None,
    task: o.Task,
    learning: o.Learning,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Learn a metric from labels, a target, pairs or triplets, and save it."""
    method = method or "auto"
    if scheduler is None:
        from nearwise._cli.fit import run

        run(data, output, method, report, task, learning, files, as_json)
    else:
        from nearwise._cli import on_cluster

        on_cluster.fit(data, output, method, report, scheduler, task, learning, files, as_json)


@_command("transform plants.metric new.csv -o coordinates.csv")
def transform(
    metric: o.MetricFile,
    data: o.DataFile,
    *,
    output: o.Output = "-",
    id: o.Id = None,
    keep: Annotated[
        o.Texts, flag("--keep", "COLUMNS", "Columns to copy into the result.", o.COLUMNS)
    ] = None,
    ignore: o.Ignore = None,
    scheduler: o.Scheduler = None,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Map rows into the learned space, where ordinary distance is the learned distance."""
    roles = o.Roles(id=id, ignore=ignore)
    if scheduler is None:
        from nearwise._cli.transform import run

        run(metric, data, output, roles, keep, files, as_json)
    else:
        from nearwise._cli import on_cluster

        on_cluster.transform(metric, data, output, roles, keep, scheduler, files, as_json)


@_command("predict plants.metric plants.csv new.csv -o predictions.csv")
def predict(
    metric: o.MetricFile,
    known: Annotated[str, argument("KNOWN", "Rows with labels, such as the training file.")],
    new: Annotated[
        o.Text, argument("NEW", "Rows to predict. By default, the unlabelled rows of KNOWN.")
    ] = None,
    *,
    output: o.Output = "-",
    neighbors: Annotated[
        int, flag("--neighbors -k", "N", "For a quantity, the neighbours to average.", min=1)
    ] = 5,
    roles: o.Roles,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Give each row a class with probabilities, or a quantity, from the known rows near it."""
    from nearwise._cli.predict import run

    run(metric, known, new, output, neighbors, roles, files, as_json)


@_command(
    "search plants.metric plants.csv --row 007 --why",
    "search plants.metric plants.csv new.csv -k 10 -o matches.xlsx",
)
def search(
    metric: o.MetricFile,
    data: Annotated[str, argument("DATA", "The rows to search among.")],
    queries: Annotated[
        o.Text, argument("QUERIES", "Rows to find matches for. By default, those of DATA.")
    ] = None,
    *,
    row: Annotated[
        o.Texts, flag("--row -r", "ID", "Only this query: its id, or its place from 1. Repeatable.")
    ] = None,
    neighbors: Annotated[int, flag("--neighbors -k", "N", "Matches for each query.", min=1)] = 5,
    why: Annotated[bool, flag("--why", "", "Add each column's share of the distance.")] = False,
    output: o.Output = "-",
    id: o.Id = None,
    label: Annotated[
        o.Text, flag("--label -l", "COLUMN", "A column to show for each match.", o.COLUMNS)
    ] = None,
    ignore: o.Ignore = None,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Find the nearest rows, with their ids and distances, and say why."""
    from nearwise._cli.search import run

    roles = o.Roles(label=label, id=id, ignore=ignore)
    run(metric, data, queries, output, row or [], neighbors, why, roles, files, as_json)


@_command(
    "evaluate plants.csv --label species --method ldm --report scores.html",
    "evaluate plants.metric held-out.csv --label species",
)
def evaluate(
    first: Annotated[str, argument("METRIC_OR_DATA", "A saved metric; or, alone, the data.")],
    data: Annotated[o.Text, argument("DATA", "After a metric, the rows to score it on.")] = None,
    *,
    method: o.Method = None,
    report: o.Report = None,
    scoring: o.Scoring,
    task: o.Task,
    learning: o.Learning,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Cross-validate a method, or a saved metric, against plain distance."""
    from nearwise._cli.evaluate import run_methods, run_saved

    if data is None:
        run_methods(first, [method or "auto"], report, scoring, task, learning, files, as_json)
    else:
        run_saved(first, data, method, report, scoring, task, learning, files, as_json)


@_command("compare plants.csv --label species -m sdml,ldm,lmnn --set sdml.alpha=0.1")
def compare(
    data: o.DataFile,
    *,
    methods: Annotated[
        o.Texts,
        flag(
            "--methods --method -m",
            "NAMES",
            f"By default, a few that suit the data. Of: {o.METHOD_HELP}",
            o.LEARNING,
        ),
    ] = None,
    report: o.Report = None,
    scoring: o.Scoring,
    task: o.Task,
    learning: o.Learning,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Score several methods side by side, on the same folds."""
    from nearwise._cli.evaluate import run_methods

    names = [name.strip() for given in methods or [] for name in given.split(",") if name.strip()]
    run_methods(data, names, report, scoring, task, learning, files, as_json)


@_command("inspect plants.metric --top 5")
def inspect(
    metric: o.MetricFile,
    top: Annotated[int, flag("--top", "N", "Weights and interactions to list.", min=1)] = 10,
    as_json: o.Json = False,
) -> None:
    """Show a metric's settings, feature weights and strongest interactions."""
    from nearwise._cli.describe import run

    run(metric, top, as_json)


@_command(
    "export plants.metric -o plants.onnx",
    "export plants.metric plants.csv --index HNSW32 -o plants.faiss",
    "export plants.metric plants.csv --database postgresql:///garden --table plants",
)
def export(
    metric: o.MetricFile,
    data: Annotated[o.Text, argument("DATA", "Rows for the FAISS index or the table.")] = None,
    *,
    to: o.Destination,
    id: o.Id = None,
    ignore: o.Ignore = None,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Take a metric to ONNX, FAISS or PostgreSQL's pgvector."""
    from nearwise._cli.export import run

    run(metric, data, to, o.Roles(id=id, ignore=ignore), files, as_json)


@_command("reproduce --data data/ -o papers/")
def reproduce(
    data: Annotated[str, flag("--data", "DIR", "The folder of data sets.")],
    output: Annotated[str, flag("--output -o", "DIR", "The folder to write to.")] = "reproduction",
    only: Annotated[
        o.Texts, flag("--only", "NAME", "Run just this experiment. Repeatable.")
    ] = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Rerun the experiments of the SDML and LDM papers."""
    from nearwise._cli.reproduce import run

    run(data, output, only or [], seed, as_json)
