"""Making learners from flags."""

import ast
from collections.abc import Sequence
from typing import Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli.options import METHOD_HELP, METHODS, UNLEARNED, Learning

_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}


def make_learners(methods: Sequence[str], learning: Learning) -> dict[str, Any]:
    """Unfitted learners by name. A flag goes to each that has it, and must reach at least one."""
    learners = {}
    # These apply to the whole run, so a learner that lacks one is no error.
    shared = {
        "random_state": learning.seed,
        "n_jobs": learning.jobs,
        "verbose": console.shows_progress(),
    }
    for given in methods:
        if (name := _method(given)) is None:
            raise ValueError(f"There is no method {given!r}. Choose from: {METHOD_HELP}")
        learner = nw.Baseline(name) if name in UNLEARNED else getattr(nw, METHODS[name])()
        own = {key: value for key, value in shared.items() if key in learner.get_params()}
        learners[name] = learner.set_params(**own)
    if learning.nonlinear and "auto" not in learners:
        raise ValueError("--nonlinear works only with the method auto. Leave out --method.")
    for key, value in [*learning.parameters().items(), *map(_setting, learning.settings or [])]:
        _apply(learners, key, value)
    return learners


def _apply(learners: dict[str, Any], key: str, value: Any) -> None:
    """Set NAME on every learner that has it, or METHOD.NAME on that one."""
    owner, _, parameter = key.rpartition(".")
    chosen = [name for name in learners if not owner or _method(owner) == name]
    if not chosen:
        raise ValueError(f"--set {key}: {owner!r} is not among {', '.join(learners)}.")
    takers = [name for name in chosen if parameter in learners[name].get_params()]
    if not takers:
        known = {p for name in chosen for p in learners[name].get_params(deep=False)}
        raise ValueError(
            f"{parameter} is not a setting of {' or '.join(chosen)}. "
            f"With --set, there are: {', '.join(sorted(known - {'encoder'}))}."
        )
    for name in takers:
        learners[name].set_params(**{parameter: value})


def _method(text: str) -> str | None:
    """The method that a text names, by the command's name for it or by its class's."""
    key = text.lower().replace("_", "-").replace("standardized", "standardised")
    if key in UNLEARNED:
        return key
    return next((name for name, kind in METHODS.items() if key in (name, kind.lower())), None)


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise ValueError(f"--set takes NAME=VALUE, such as alpha=0.1; got {text!r}.")
    key = key.replace("-", "_")
    if value.lower().endswith(".metric"):
        return key, nw.load(value)
    if value.lower() in _CONSTANTS:
        return key, _CONSTANTS[value.lower()]
    try:
        return key, ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError):
        return key, value  # A bare word, as in prior=identity, needs no quotes.
