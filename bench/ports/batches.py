"""Hands out forms a few dozen at a time, with a progress bar."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from tqdm import tqdm

_BATCH = 64

_Item = TypeVar("_Item")


def progress_bar(title: str, total: int) -> "tqdm[Any]":
    tqdm.monitor_interval = 0  # Its thread would run beside the measured code.
    return tqdm(desc=title, total=total, unit=" forms", delay=1, leave=False, disable=None)


def batches(items: Sequence[_Item], title: str) -> Iterator[Sequence[_Item]]:
    with progress_bar(title, len(items)) as bar:
        for start in range(0, len(items), _BATCH):
            yield (batch := items[start : start + _BATCH])
            bar.update(len(batch))
