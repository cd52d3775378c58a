"""Public names, signatures and flags are kept for good. Run this module to rewrite the list."""

import importlib
import inspect
import re
from pathlib import Path

import typer.main

import nearwise
from nearwise._cli.commands import app

SNAPSHOT = Path(__file__).parent / "fixtures" / "public-api.txt"
MODULES = ["constraints", "evaluation", "exceptions", "export", "plot", "compat.metric_learn"]


def signature(function):
    """Without annotations, whose text varies with the libraries' versions."""
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(bare)))


def members(cls):
    """What nearwise itself defines; scikit-learn adds its own methods and routing setters."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("nearwise")]
    names = {name for base in ours for name in vars(base)} | set(
        getattr(cls, "__dataclass_fields__", ())
    )
    for name in sorted(names):
        if name == "__init__" or not re.fullmatch(r"_.*|set_\w+_request", name):
            member = getattr(cls, name, None)
            yield name + (signature(member) if inspect.isroutine(member) else "")


def surface():
    for module in (nearwise, *(importlib.import_module(f"nearwise.{name}") for name in MODULES)):
        for name in sorted(module.__all__):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path + (signature(value) if inspect.isfunction(value) else "")
            if inspect.isclass(value):
                yield from (f"{path}.{member}" for member in members(value))
    for name, command in sorted(typer.main.get_command(app).commands.items()):
        for parameter in command.params:
            yield f"nearwise {name} {' '.join([*parameter.opts, *parameter.secondary_opts])}"


def test_the_public_surface_is_the_recorded_one():
    assert list(surface()) == SNAPSHOT.read_text(encoding="utf-8").splitlines()


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in surface()), encoding="utf-8")
