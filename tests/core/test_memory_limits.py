import sys
from types import SimpleNamespace

import psutil
import pytest

from nearwise._core import memory

GB = 10**9


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    """A machine of 16 GB, on which this process holds 1 GB."""
    used = SimpleNamespace(rss=GB, shared=0, vms=GB, data=GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16 * GB))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: used)


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_the_machines_memory_is_a_limit_everywhere(platform, monkeypatch):
    monkeypatch.setattr(memory, "sys", SimpleNamespace(platform=platform))
    assert memory.available_bytes() == 15 * GB


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has control groups.")
@pytest.mark.parametrize(
    ("own", "limits"),
    [
        ("0::/jobs/mine", {"jobs/memory.max": 3 * GB, "jobs/mine/memory.max": "max"}),
        ("0::/jobs/mine", {"memory.max": 9 * GB, "jobs/mine/memory.max": 3 * GB}),
        ("5:cpu:/other\n4:memory:/jobs/mine", {"memory/jobs/mine/memory.limit_in_bytes": 3 * GB}),
        ("4:memory:/as/the/host/sees/it", {"memory/memory.limit_in_bytes": 3 * GB}),
    ],
)
def test_the_tightest_of_nested_control_groups_counts(own, limits, tmp_path, monkeypatch):
    for name, text in {"own": own, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_ALL_GROUPS", tmp_path)
    assert memory.available_bytes() == 2 * GB
