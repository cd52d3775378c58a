"""Trouble with Numba's cache costs a compilation, and nothing more."""

import errno
import runpy
import sys
from types import ModuleType

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from nearwise._core.kernels.jit import if_supported


@pytest.fixture
def adding(tmp_path, monkeypatch):
    """Gives a kernel that adds a number, as a new process would find it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "loops", ModuleType("loops"))
    source = tmp_path / "loops.py"

    def load(number):
        code = (
            f"from nearwise._core.kernels.jit import kernel\n@kernel\ndef f(x): return x + {number}"
        )
        if not source.exists() or source.read_text() != code:
            source.write_text(code)
        return runpy.run_path(str(source), run_name="loops")["f"]

    return load


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("size", [0, 40])
def test_a_damaged_cache_is_written_anew(adding, tmp_path, files, size):
    adding(1)(1)
    (file,) = tmp_path.rglob(files)
    file.write_bytes(file.read_bytes()[:size])
    for hits in (0, 1):
        loop = adding(1)
        assert (loop(1), loop.stats.cache_hits.total()) == (2, hits)


def test_a_failed_write_stops_nothing_and_revives_no_old_code(adding, monkeypatch):
    def fail(*_):
        raise OSError(errno.EFBIG, "File too large")

    adding(1)(1)
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", fail)
    assert [adding(100)(1), adding(100)(1)] == [101, 101]


def test_a_kernel_is_cached_when_numbas_private_cache_has_changed(adding, monkeypatch):
    monkeypatch.delattr(numba.core.caching.Cache, "flush")
    monkeypatch.delattr(numba.core.caching._Cache, "flush")
    for hits in (0, 1):
        loop = adding(1)
        assert (loop(1), loop.stats.cache_hits.total()) == (2, hits)


def test_undocumented_options_are_dropped_when_numba_lacks_them(monkeypatch):
    assert if_supported(_nrt=False, no_such_option=True) == {"_nrt": False}
    monkeypatch.delattr(numba.core.cpu, "CPUTargetOptions")
    assert if_supported(_nrt=False) == {}
