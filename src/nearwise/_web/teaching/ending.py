"""How a sitting ends, on the page and in the terminal: whether it was enough, and what to run."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from typing import Any


def advice(progress: Any) -> str:
    """Whether to go on, from the lesson's `progress`."""
    if progress is None:
        return "The gauge is being worked out."
    if progress.missing:
        count = f"{progress.missing} more answer{'s' * (progress.missing != 1)}"
        return f"It is too early to tell whether this is enough. The gauge needs {count}."
    if not progress.is_enough:
        return "More answers should still help."
    if progress.after < progress.before + 0.01:
        return "More answers have stopped helping, and yours show no gain over the start."
    return "More answers have stopped helping. This is a good place to stop."


def command_line(*words: str) -> str:
    """A `nearwise` command, quoted so that it runs when it is pasted into this system's shell."""
    program = [sys.executable, "-m", "nearwise"]
    if script := shutil.which("nearwise", path=sysconfig.get_path("scripts")):
        # The bare name works only where this environment is on the PATH.
        program = ["nearwise" if shutil.which("nearwise") == script else script]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([*program, *words])
