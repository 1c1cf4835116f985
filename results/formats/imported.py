"""What reading another tool's file gives."""

from typing import NamedTuple

from opbench.results.records.run import Run


class Imported(NamedTuple):
    run: Run
    unmatched: tuple[str, ...] = ()
    """The file's own names for the entries that are of no form of ours, and were left out."""
