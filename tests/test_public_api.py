"""Public names, signatures and flags are kept for good. Run this module to add to the list."""

import importlib
import inspect
import re
from pathlib import Path

import typer.main

import nearwise
from nearwise._cli.main import app

SNAPSHOT = Path(__file__).parent / "fixtures" / "public-api.txt"
MODULES = ["constraints", "evaluation", "exceptions", "export", "io", "plot", "report"]
MODULES += ["compat.metric_learn"]
# Only the readers make these, so their constructors are private, as their docstrings say.
MADE_BY_READERS = ("Collection", "Dataset")
# Defaults that gave poor results. Passing the old value still gives the old result.
MENDED_DEFAULTS = {"nearwise.EmbeddingAdapter.__init__": ("=4.0", "='auto'")}


def signature(function):
    """Without private parameters, or annotations, whose text varies between versions."""
    parameters = inspect.signature(function).parameters.values()
    public = [p for p in parameters if p.name != "self" and not p.name.startswith("_")]
    bare = [p.replace(annotation=p.empty) for p in public]
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(bare)))


def members(cls):
    """What nearwise itself defines; scikit-learn adds its own methods and routing setters."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("nearwise")]
    names = {name for base in ours for name in vars(base)} | set(
        getattr(cls, "__dataclass_fields__", ())
    )
    for name in sorted(names):
        is_constructor = name == "__init__" and cls.__name__ not in MADE_BY_READERS
        if is_constructor or not re.fullmatch(r"_.*|set_\w+_request", name):
            member = getattr(cls, name, None)
            is_method = callable(member) and inspect.isroutine(member)
            yield name + (signature(member) if is_method else "")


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


def parameters(line):
    """A line's name, its positional parameters, and its keyword-only ones, with their defaults."""
    name, _, rest = line.partition("(")
    listed = [each.strip() for each in re.findall(r"(?:[^,(]|\([^)]*\))+", rest[:-1])]
    split = listed.index("*") if "*" in listed else len(listed)
    return name, listed[:split], set(listed[split + 1 :])


def still_works(old, new):
    """Whether every call of the old line is a call of the new one."""
    (_, old_places, old_words), (_, places, words) = parameters(old), parameters(new)
    added = [*places[len(old_places) :], *(words - old_words)]
    kept = places[: len(old_places)] == old_places and old_words <= words
    return kept and all("=" in parameter for parameter in added)


def recorded():
    return SNAPSHOT.read_text(encoding="utf-8").splitlines()


def test_all_that_is_public_is_recorded():
    assert set(surface()) - set(recorded()) == set()


def test_all_that_was_recorded_still_works():
    now = {parameters(line)[0]: line for line in surface()}
    for old in recorded():
        name = parameters(old)[0]
        if name in MENDED_DEFAULTS:
            old = old.replace(*MENDED_DEFAULTS[name])
        assert name in now
        assert still_works(old, now[name])


def test_a_changed_signature_is_noticed():
    assert still_works("f(a, *, b=(1, 2))", "f(a, c=0, *, d=1, b=(1, 2))")
    for new in ("f(a, *, b=(1, 3))", "f(c, *, b=(1, 2))", "f(a, *, b=(1, 2), d)", "f(a)"):
        assert not still_works("f(a, *, b=(1, 2))", new)


if __name__ == "__main__":
    lines = dict.fromkeys([*recorded(), *surface()])
    SNAPSHOT.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
