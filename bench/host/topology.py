"""Which CPUs there are, as the kernel tells it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CPUS = Path("/sys/devices/system/cpu")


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
        if cpu in parse_cpu_list(read_text(f"/sys/devices/cpu_{kind}/cpus") or ""):
            return kind
    return read_text(CPUS / f"cpu{cpu}/regs/identification/midr_el1") or ""


def siblings(cpu: int) -> set[int]:
    """The CPUs of one physical core, so far as the kernel knows."""
    return parse_cpu_list(read_text(CPUS / f"cpu{cpu}/topology/thread_siblings_list") or "") | {cpu}


def default_cpu() -> int:
    """One of the fastest kind; the last of them, since the first gets the most interrupts."""

    def speed(cpu: int) -> tuple[bool, int, int]:
        return core_kind(cpu) == "core", int(read_text(CPUS / f"cpu{cpu}/cpu_capacity") or 0), cpu

    return max(os.sched_getaffinity(0), key=speed)


def other_cores(cpu: int) -> list[int]:
    """One CPU from each other physical core of the same kind."""
    found, seen, kind = [], siblings(cpu), core_kind(cpu)
    for other in sorted(os.sched_getaffinity(0), reverse=True):
        if other not in seen and core_kind(other) == kind:
            found.append(other)
            seen |= siblings(other)
    return found


@contextmanager
def pinned(cpu: int) -> Iterator[None]:
    """Keeps the calling thread on a worker's CPU, where it cannot run beside the worker."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
