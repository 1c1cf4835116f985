"""Hands out forms a few dozen at a time, with a progress bar."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from tqdm import tqdm

_BATCH = 64

_Item = TypeVar("_Item")


def batches(items: Sequence[_Item], title: str) -> Iterator[Sequence[_Item]]:
    tqdm.monitor_interval = 0  # Its thread would run beside the measured code.
    with tqdm(desc=title, total=len(items), unit=" forms", delay=1, leave=False, disable=None) as bar:
        for start in range(0, len(items), _BATCH):
            yield (batch := items[start : start + _BATCH])
            bar.update(len(batch))
