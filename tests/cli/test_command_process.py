"""What only a real process shows: imports, pipes, terminals, signals and memory limits."""

import gzip
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import typer

from nearwise._cli.main import app

COMMAND = [sys.executable, "-m", "nearwise"]
COMMANDS = typer.main.get_command(app).commands
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "nearwise", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "scipy", "pandas", "sklearn", "numba"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_json_and_examples_that_parse(run, name):
    text = run(f"{name} --help").out
    assert "Example: nearwise" in text
    assert "<bool>" not in text
    command = COMMANDS[name]
    for example in command.epilog.split("\n\n"):
        context = command.make_context(name, [*shlex.split(example)[3:], "--json"])
        assert context.params["as_json"] is True


def test_a_metric_can_be_piped_and_an_early_close_is_quiet(run, plants):
    Path("long.csv").write_text(plants.loc[np.tile(plants.index, 40)].to_csv(index=False))
    fit = [*COMMAND, "fit", "plants.csv", "-l", "species", "-m", "rca", "-o", "-"]
    Path("p.metric").write_bytes(subprocess.run(fit, capture_output=True, check=True).stdout)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "transform", "p.metric", "long.csv"], **pipes) as process:
        assert process.stdout.readline().startswith(b"tag,z1,")
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


@posix
def test_a_terminal_gets_progress_and_a_table_with_inert_text(run, plants):
    import pty

    plants.assign(tag="[red]\x1b]0;x\x07" + plants.tag).to_csv("odd.csv", index=False)
    run("fit odd.csv -l species --id tag -m rca -o p.metric")
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "150"}
    command = [*COMMAND, "search", "p.metric", "odd.csv", "-k", "1", "--why"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        screen = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises((OSError, EOFError)):
            while part := terminal.read(4096):
                screen += part
            raise EOFError
    assert b"Reading odd.csv" in screen
    assert b"differs most in" in screen
    assert rb"[red]\x1b]0;x\x07007" in screen
    assert b"\x07" not in screen


def started(command, **options):
    def hear_interrupts():  # A background job inherits an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return subprocess.Popen(command, preexec_fn=hear_interrupts, **options)


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_while_writing_leaves_no_partial_file(run, fitted, number):
    Path("z.csv").write_text("old")
    before = set(Path().iterdir())
    command = [*COMMAND, "transform", "p.metric", "-", "-o", "z.csv"]
    with started(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(b"0" * 2**20)  # Returns only once the command is reading.
        process.stdin.flush()
        assert set(Path().iterdir()) > before
        process.send_signal(number)
        time.sleep(0.1)
        assert process.communicate(timeout=30)[1] == b""
    assert process.returncode == 128 + number
    assert (set(Path().iterdir()), Path("z.csv").read_text()) == (before, "old")


@posix
def test_an_interrupt_ends_compiled_work_that_never_returns_to_python():
    code = (
        "import itertools, nearwise._cli.main as m\n"
        "m.run = lambda *a, **k: (print(flush=True), sum(itertools.repeat(0)))\n"
        "m.main()"
    )
    with started([sys.executable, "-c", code], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == -signal.SIGINT
        finally:
            process.kill()


def capped(line, megabytes):
    """Run with only so much more address space than the libraries take."""
    code = (
        "import resource, polars, sklearn.neighbors, nearwise.io, nearwise._cli.main as m\n"
        "polars.read_csv(b'a\\n1').select(polars.all().rank())\n"  # This starts its threads.
        "pages = int(open('/proc/self/statm').read().split()[0])\n"
        f"cap = pages * resource.getpagesize() + {megabytes} * 2**20\n"
        "resource.setrlimit(resource.RLIMIT_AS, (cap, cap))\n"
        "m.main()"
    )
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", code, *line.split()]
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


@linux
def test_a_table_that_cannot_fit_is_refused_from_its_first_rows(run):
    rows = gzip.compress((",".join("123456789" * 11) + ",a\n").encode() * 20_000, 1)
    Path("big.csv.gz").write_bytes(rows * 100)
    done = capped("fit big.csv.gz -l last -m rca -o p.metric", 200)
    assert done.returncode == 1
    assert "needs about" in done.stderr
    assert "Fit on a sample" in done.stderr


@linux
def test_transform_streams_a_file_larger_than_its_memory(run):
    import nearwise as nw

    nw.Metric(np.ones((1, 1000))).save("m.metric")
    np.lib.format.open_memmap("big.npy", "w+", np.float64, (40_000, 1000))[-1] = 1
    done = capped("transform m.metric big.npy -o z.npy", 160)
    assert done.returncode == 0, done.stderr
    assert np.load("z.npy")[[0, 39_999], 0].tolist() == [0, 1000]
