"""Changes a saved index in a process of its own, for test_saved_index.py.

Revision r of the index holds the ids from r to r + SIZE, and each row's `x` is its id.
"""

import itertools
import os
import shutil
import signal
import sys

import numpy as np

import nearwise as nw

SIZE = 1100


def advance(path, steps=1):
    index = nw.NeighborIndex.load(path)
    first = index.ids.min()
    new = np.arange(first + SIZE, first + SIZE + steps)
    index.remove(np.arange(first, first + steps)).add({"x": new}, ids=new)
    return index


def kill_entities(path):
    """`die_at_each_step` for saved entities, which lose the record C001."""
    load = nw.Deduplicator.load
    die_at_each_step(path, lambda copy: load(copy).remove(["C001"]))


def die_at_each_step(path, change=lambda copy: advance(copy, 600)):
    """Update copies of the index. Copy n is killed just before its n-th operation on a file."""
    nw.NeighborIndex(nw.Metric([[1]]), [[0]], keep_rows=False)  # Loads the libraries once.
    import filelock  # noqa: F401
    import polars  # noqa: F401

    for step in itertools.count():
        copy = shutil.copytree(path, f"{path}-{step}")
        if os.fork() == 0:
            index, calls = change(copy), itertools.count()

            def die(event, arguments, copy=copy, calls=calls, step=step):
                touches = event in ("open", "os.rename", "os.remove") and copy in str(arguments[0])
                if touches and next(calls) == step:
                    os.kill(os.getpid(), signal.SIGKILL)

            sys.addaudithook(die)
            index.save(copy)
            os._exit(0)
        if not os.WIFSIGNALED(status := os.wait()[1]):
            sys.exit(os.waitstatus_to_exitcode(status))


def run_out_of_room(path):
    """Try an update under ever larger limits on a file's size, which fail as a full disk does."""
    import resource

    index, before = advance(path, 600), sorted(os.listdir(path))
    for size in (0, 100, 2000, 4000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        try:
            index.save(path)
        except OSError as error:
            print(error.strerror, sorted(os.listdir(path)) == before)


def keep_writing(path):
    """Make 12 updates, each again if another writer came first."""
    print("ready", flush=True)
    sys.stdin.readline()
    done = 0
    while done < 12:
        try:
            advance(path, 200).save(path)
            done += 1
        except ValueError as error:
            assert "another writer" in str(error)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
