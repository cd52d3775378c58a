"""Write api.md from the code: python docs/api.py

MkDocs also loads this file as a hook, which adds a page with the whole docstrings to the site.
"""

import inspect
import pkgutil
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import nearwise as nw
from nearwise._learners.shared.base import MetricLearner

INTRODUCTION = """\
# API reference

<!-- `python docs/api.py` writes this page from the code. -->

This page lists every public name, with its arguments and its purpose. To learn what each argument
means, call `help`, as in `help(nw.SDML)`, or see the built manual's page of docstrings. The
[metric-learn interface](guides/metric-learn.md) has a guide of its own.
"""
JOBS = (
    "NeighborIndex NeighborRegressor NeighborClassifier Predictor Deduplicator Linker "
    "MetricClustering odd_rows map_coordinates Teacher"
)
MODULES = ["constraints", "evaluation", "io", "report", "plot", "export", "exceptions"]
# Every estimator inherits these from scikit-learn, which generates them in our classes.
GENERATED = re.compile(r"set_\w+_request")


def find(name: str) -> Any:
    return pkgutil.resolve_name(f"nearwise.{name}")


def sections() -> dict[str, list[str]]:
    """Every public name, under the page's headings."""
    classes = [name for name in nw.__all__ if inspect.isclass(find(name))]
    named = {
        "Jobs": [name for name in JOBS.split() if name in nw.__all__],
        "Metrics": ["Metric", "load", "TableEncoder"],
        "Learners": sorted(name for name in classes if issubclass(find(name), MetricLearner)),
    }
    placed = {name for names in named.values() for name in names}
    named["Other names"] = [name for name in nw.__all__ if name not in placed]
    for module in MODULES:
        names = [name for name in find(module).__all__ if name not in nw.__all__]
        named[f"nearwise.{module}"] = [f"{module}.{name}" for name in names]
    return named


def call(name: str, thing: Any) -> str:
    """How `thing` is called, with its defaults and without its types."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, BaseException)):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(thing).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def summary(thing: Any) -> str:
    """The first paragraph of the docstring, as Markdown."""
    paragraph = (inspect.getdoc(thing) or "").split("\n\n")[0]
    return " ".join(paragraph.split()).replace("``", "`")


def members(cls: Any) -> dict[str, Any]:
    """The public methods and properties that nearwise defines for a class, its own first."""
    found: dict[str, Any] = {}
    for base in getattr(cls, "__mro__", ()):
        if base.__module__.startswith("nearwise"):
            for name, member in vars(base).items():
                is_code = inspect.isroutine(member) or isinstance(
                    member, property | cached_property
                )
                if is_code and not name.startswith("_") and not GENERATED.fullmatch(name):
                    found.setdefault(name, member)
    return found


def entry(name: str, listed: list[Any]) -> list[str]:
    """The lines for one name. The methods of a top-level class get a line each, but only once."""
    thing = find(name)
    lines, others = [f"- **`{call(name.split('.')[-1], thing)}`**<br>{summary(thing)}"], []
    for attribute, member in members(thing).items():
        if member in members(MetricLearner).values():
            continue
        if (
            "." not in name
            and callable(bound := getattr(thing, attribute))
            and member not in listed
        ):
            listed.append(member)
            lines.append(f"    - `{call(attribute, bound)}`: {summary(bound)}")
        else:
            others.append(f"`{attribute}`")
    return [*lines, f"    - Also: {', '.join(others)}."] if others else lines


def page() -> str:
    """The text of api.md."""
    lines, listed = [INTRODUCTION], []
    for heading, names in sections().items():
        lines += [f"## {heading}", ""]
        if heading == "Learners":
            lines += ["Every learner has `metric_` once it is fitted, and these:", ""]
            for name, member in members(MetricLearner).items():
                lines.append(f"- `{call(name, member)}`: {summary(member)}")
            lines += ["", "The learners are:", ""]
        for name in names:
            lines += entry(name, listed)
        lines.append("")
    return "\n".join(lines)


def on_files(files: Any, config: Any) -> None:
    """Add docstrings.md to the site, for mkdocstrings to fill."""
    from mkdocs.structure.files import File

    lines = ["# Docstrings"]
    for heading, names in sections().items():
        lines += [f"## {heading}", *(f"::: nearwise.{name}" for name in names)]
    files.append(File.generated(config, "docstrings.md", content="\n\n".join(lines)))


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
