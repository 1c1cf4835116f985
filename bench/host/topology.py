"""Which CPUs there are, as the kernel tells it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DEVICES = Path("/sys/devices")
CPUS = DEVICES / "system/cpu"
COUNTER_UNITS = Path("/sys/bus/event_source/devices")


def read_text(path: Path | str) -> str | None:
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return None


def parse_cpu_list(text: str) -> set[int]:
    """The kernel's `0-3,8` notation."""
    spans = (part.partition("-") for part in text.split(",") if part)
    return {cpu for first, _, last in spans for cpu in range(int(first), int(last or first) + 1)}


def core_kind(cpu: int) -> str:
    """What tells the kinds of core in a hybrid CPU apart; empty if there is one kind."""
    for kind in ("core", "atom", "lowpower"):
        if cpu in parse_cpu_list(read_text(DEVICES / f"cpu_{kind}/cpus") or ""):
            return kind
    return read_text(CPUS / f"cpu{cpu}/regs/identification/midr_el1") or ""


def counter_unit(cpu: int) -> Path | None:
    """The kernel's folder for the performance counters of this kind of core, if there are several kinds.

    Only a core's unit lists its `cpus`; one that cores share has a `cpumask`.
    """
    units = {path.parent: parse_cpu_list(read_text(path) or "") for path in COUNTER_UNITS.glob("*/cpus")}
    return next((unit for unit, cpus in units.items() if cpu in cpus), None) if len(units) > 1 else None


def siblings(cpu: int) -> set[int]:
    """The CPUs of one physical core, so far as the kernel knows."""
    return parse_cpu_list(read_text(CPUS / f"cpu{cpu}/topology/thread_siblings_list") or "") | {cpu}


def default_cpu() -> int:
    """One of the fastest kind; the last of them, since the first gets the most interrupts."""

    def speed(cpu: int) -> tuple[bool, int, int]:
        return core_kind(cpu) == "core", int(read_text(CPUS / f"cpu{cpu}/cpu_capacity") or 0), cpu

    return max(os.sched_getaffinity(0), key=speed)


def allowed_cpus() -> set[int]:
    return os.sched_getaffinity(0)


def cores_like(cpu: int) -> list[int]:
    """That CPU, and one from each other physical core of its kind."""
    found, seen, kind = [cpu], siblings(cpu), core_kind(cpu)
    for other in sorted(allowed_cpus(), reverse=True):
        if other not in seen and core_kind(other) == kind:
            found.append(other)
            seen |= siblings(other)
    return found


def pin(*cpus: int) -> None:
    """Keeps the calling thread there. On a worker's own CPU, it cannot run beside the worker."""
    os.sched_setaffinity(0, cpus)


@contextmanager
def pinned(cpu: int) -> Iterator[None]:
    before = allowed_cpus()
    pin(cpu)
    try:
        yield
    finally:
        pin(*before)


def shared_cache_levels(cpu: int) -> set[int]:
    """Those that the kernel lists for other cores too."""
    return {
        int(read_text(cache / "level") or 0)
        for cache in CPUS.glob(f"cpu{cpu}/cache/index*")
        if parse_cpu_list(read_text(cache / "shared_cpu_list") or "") - siblings(cpu)
    }
