"""The work of `opbench run`: inputs in, results out. It prints nothing."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from opbench.bench.sweep.options import Options
from opbench.bench.usercode.batch import Batch, Outcome, Setting
from opbench.bench.usercode.conditions import USUAL, Conditions
from opbench.bench.usercode.inputs import Input, Reading
from opbench.bench.usercode.verdict import Verdict, gather_some, verdict_on
from opbench.results.records.run import Host
from opbench.results.records.snippet_records import SnippetResult
from opbench.targets import registry
from opbench.targets.errors import InputError

TIMEOUT, LONGEST_TIMEOUT = 5.0, 86_400


class TimedCode(NamedTuple):
    host: Host
    is_sandboxed: bool
    snippets: list[SnippetResult]
    """In the order of the inputs. One that could not be read or timed is among them, with its reason."""
    is_partial: bool
    """Ctrl-C stopped it, and only the snippets that had ended are there."""
    warnings: list[str]
    verdict: Verdict


def run_code(
    inputs: Sequence[Input],
    reading: Reading,
    options: Options,
    timeout: float = TIMEOUT,
    allow_unsandboxed: bool = False,
    on_progress: Callable[[int, int], object] = lambda done, total: None,
    conditions: Conditions = USUAL,
) -> TimedCode:
    """Raises InputError if nothing at all can be read."""
    if not 0 < timeout <= LONGEST_TIMEOUT:
        raise InputError(f"the timeout is above 0 and up to {LONGEST_TIMEOUT} seconds, not {timeout!r}")
    target, found = registry.host(), dict[int, Outcome]()
    with Batch(options, timeout, allow_unsandboxed, conditions) as batch:
        gathered = gather_some(target, inputs, reading)
        try:
            for index, outcome in batch.measure([item.source for item in gathered]):
                found[index] = outcome
                on_progress(len(found), len(gathered))
        except KeyboardInterrupt:
            if not found:
                raise
    indices = sorted(found)
    results, statuses, settings = zip(*map(found.__getitem__, indices), strict=True)
    reasons = [(result.reason, status) for result, status in zip(results, statuses, strict=True)]
    return TimedCode(
        host=settings[0].host,
        is_sandboxed=not any(x.why_unsandboxed for x in settings),
        snippets=list(results),
        is_partial=len(found) < len(gathered),
        warnings=list(dict.fromkeys(warning for x in settings for warning in _warnings(x))),
        verdict=verdict_on([gathered[index] for index in indices], reasons),
    )


def _warnings(setting: Setting) -> Iterator[str]:
    if setting.why_unsandboxed:
        yield f"running without the seccomp filter ({setting.why_unsandboxed})"
    if "mitigated" in (setting.host.store_bypass or ""):
        yield "speculative store bypass is off here, so loads that follow stores may be slower than elsewhere"
    if setting.host.emulated:
        yield "this was measured under an emulator, so its figures say nothing about any CPU"
    if setting.why_no_bounds:
        yield f"no bounds are shown: {setting.why_no_bounds}"
