"""Finds the processes that a command has started."""

from contextlib import suppress
from pathlib import Path


def parents():
    """Each live process's parent."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                found[int(path.parent.name)] = int(parent)
    return found


def descendants(pid):
    known, found, youngest = parents(), set(), {pid}
    while youngest := {child for child in known if known[child] in youngest}:
        found |= youngest
    return found
