"""The layout of the numbers is that of linux/perf_event.h and of perf's intel-hybrid.txt."""

import os
import struct
from types import SimpleNamespace

import pytest

from opbench.bench.engine import counter
from opbench.bench.engine.counter import CYCLES, INSTRUCTIONS, RAW, SOFTWARE, Event
from opbench.bench.host import topology


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """The type and the config that the kernel is given by a process on that CPU."""
    monkeypatch.setattr(topology, "COUNTER_UNITS", tmp_path)
    calls = []
    kernel = SimpleNamespace(syscall=lambda number, attributes, *rest: calls.append(attributes.raw) or 3)
    monkeypatch.setattr(counter, "_libc", kernel)

    def ask(event, cpu):
        monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {cpu})
        counter.open_counter(event, 0)
        return struct.unpack_from("<I4xQ", calls[-1])

    return ask


@pytest.mark.parametrize(
    ("event", "cpu", "expected"),
    [
        (CYCLES, 3, (0, 0x4_0000_0000)),
        (CYCLES, 16, (0, 0x8_0000_0000)),
        (INSTRUCTIONS, 23, (0, 0x8_0000_0001)),
        (Event(RAW, 0xC2), 16, (8, 0xC2)),
        (Event(SOFTWARE, 1), 16, (1, 1)),
    ],
)
def test_a_hybrid_cpu_counts_on_the_kind_of_core_that_is_measured(asked, tmp_path, event, cpu, expected):
    for kind, cpus, number in ("core", "0-15", 4), ("atom", "16-23", 8):
        (folder := tmp_path / f"cpu_{kind}").mkdir()
        (folder / "cpus").write_text(f"{cpus}\n")
        (folder / "type").write_text(f"{number}\n")
    assert asked(event, cpu) == expected


def test_any_other_cpu_gets_the_plain_event(asked):
    assert asked(CYCLES, 16) == (0, 0)


@pytest.mark.parametrize(
    ("event", "cpu", "expected"),
    [
        (CYCLES, 1, (7, 0x11)),
        (CYCLES, 5, (9, 0x11)),
        (INSTRUCTIONS, 4, (9, 8)),
        (Event(RAW, 0x3A), 0, (7, 0x3A)),
    ],
)
def test_big_and_little_cores_each_count_on_their_own_unit(asked, tmp_path, event, cpu, expected):
    for core, cpus, number in ("a55", "0-3", 7), ("a76", "4-7", 9):
        (folder := tmp_path / f"armv8_cortex_{core}").joinpath("events").mkdir(parents=True)
        files = {"cpus": cpus, "type": number}
        files |= {"events/cpu_cycles": "event=0x0011", "events/inst_retired": "event=0x0008"}
        for name, text in files.items():
            (folder / name).write_text(f"{text}\n")
    assert asked(event, cpu) == expected
