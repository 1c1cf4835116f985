"""What the failures among some snippets come to, for `run`, `predict` and `decode` alike."""

from collections.abc import Sequence
from typing import NamedTuple

from opbench.bench.usercode.inputs import Gathered, Input, Reading, gather
from opbench.snippets.sources.source import Unreadable
from opbench.targets.errors import InputError
from opbench.targets.target import Target


class NothingReadError(InputError):
    def __init__(self, reasons: Sequence[str]) -> None:
        super().__init__(reasons[0] + f" (and {len(reasons) - 1:,} more)" * (len(reasons) > 1))
        self.reasons = reasons


class Verdict(NamedTuple):
    failures: list[str]
    """A message for each snippet that failed."""
    snippets: int
    exit_status: int
    """Blocks that fail leave it at 0, unless all do."""
    are_named: bool
    """Each snippet was asked for by itself, and none is a line of a file of blocks."""


def gather_some(target: Target, inputs: Sequence[Input], reading: Reading) -> list[Gathered]:
    gathered = gather(target, inputs, reading)
    reasons = [item.source.reason for item in gathered if isinstance(item.source, Unreadable)]
    if len(reasons) == len(gathered):
        raise NothingReadError(reasons or ["there are no instructions"])
    return gathered


def verdict_on(gathered: Sequence[Gathered], outcomes: Sequence[tuple[str | None, int]]) -> Verdict:
    """Takes each snippet's reason and exit status."""
    failed = [(item, *outcome) for item, outcome in zip(gathered, outcomes, strict=True) if outcome[1]]
    messages = [
        f"{reason}" if isinstance(source, Unreadable) else f"{source.name}: {reason}"
        for (source, _), reason, _ in failed
    ]
    counting = (status for item, _, status in failed if item.is_named or len(failed) == len(outcomes))
    return Verdict(messages, len(outcomes), max(counting, default=0), all(x.is_named for x in gathered))
