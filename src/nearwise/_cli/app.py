"""The Typer application, and the decorator that adds a command to it."""

import copy
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import nearwise as nw
from nearwise._cli.options import flag

# The help lists these first, as a newcomer meets them, and then the others by name.
_FIRST_COMMANDS = ("demo", "fit", "search", "index", "predict")


class _PlainHelp:
    """Typer would list --help as if it took a <bool>."""

    def get_help_option(self, ctx: Any) -> Any:
        if (option := super().get_help_option(ctx)) is not None:  # type: ignore[misc]
            option.metavar = " "
        return option


class _Group(_PlainHelp, TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [*_FIRST_COMMANDS, *sorted(set(self.commands) - set(_FIRST_COMMANDS))]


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


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nearwise {nw.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, flag("--version", "", "Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Learn what "near" means from a table, then find the rows most like a row, and why."""


def run(arguments: Sequence[str] | None) -> None:
    """Run the command that `arguments` name, or else that the process's own do."""
    first = list(sys.argv[1:] if arguments is None else arguments)[:1]
    # Typer would build the flags of every command, which takes longer than a small search.
    named = [each for each in app.registered_commands if each.name in first]
    narrowed = copy.copy(app)
    narrowed.registered_commands = named or app.registered_commands
    narrowed(arguments, prog_name="nearwise")


def command(*examples: str) -> Callable[[Callable[..., None]], Any]:
    """Add a function as the command of its name, with these examples in its help."""
    epilog = "\n\n".join(f"Example: nearwise {example}" for example in examples)

    def add(function: Callable[..., None]) -> Any:
        return app.command(function.__name__, cls=_Command, epilog=epilog)(_with_groups(function))

    return add


def _with_groups(function: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as a flag of its own.

    Commands share groups of flags, such as those for reading a file, and Typer has no such notion.
    """
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    flat = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [own[name]]
        )
    ]

    @functools.wraps(function)
    def call(**values: Any) -> None:
        made: dict[str, Any] = {}
        for name, group in groups.items():
            fields = inspect.signature(group).parameters
            made[name] = group(**{field: values.pop(field) for field in fields})
        function(**values, **made)

    # Typer reads both the signature and the annotations.
    call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return call
