"""What reading another tool's file gives."""

from contextlib import suppress
from typing import NamedTuple

from opbench.results.records.run import Run
from opbench.targets.errors import InputError


class Imported(NamedTuple):
    run: Run
    unmatched: tuple[str, ...] = ()
    """The file's own names for the entries that are of no form of ours, and were left out."""


def number(text: str, where: str) -> float:
    """A number of cycles or micro-operations, as another tool wrote it."""
    with suppress(ValueError):
        if 0 <= float(text) < 1e12:
            return float(text)
    raise InputError(f"{where}: expected a number, found {text!r:.40}")
