"""Hands out forms a few dozen at a time, with a progress bar."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from opbench.results.reports.progress import progress_bar

_BATCH = 64

_Item = TypeVar("_Item")


def batches(items: Sequence[_Item], title: str) -> Iterator[Sequence[_Item]]:
    with progress_bar(title, len(items)) as bar:
        for start in range(0, len(items), _BATCH):
            yield (batch := items[start : start + _BATCH])
            bar.update(len(batch))
