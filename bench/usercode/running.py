"""The work of `opbench run`: inputs in, results out. It prints nothing."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from opbench.bench.ports.stored import StoredPorts, ports_from
from opbench.bench.sweep.options import Options
from opbench.bench.usercode.batch import Batch, Outcome
from opbench.bench.usercode.inputs import Input, Reading
from opbench.bench.usercode.verdict import Verdict, gather_some, verdict_on
from opbench.results.analysis.bounds import judged, predicted
from opbench.results.analysis.core_model import CoreModel, forms_needed
from opbench.results.records.run import Host, Status
from opbench.results.records.snippet_records import SnippetResult
from opbench.results.store.store import Store
from opbench.targets import registry
from opbench.targets.errors import InputError, OpbenchError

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
) -> TimedCode:
    """Raises InputError if nothing at all can be read."""
    if not 0 < timeout <= LONGEST_TIMEOUT:
        raise InputError(f"the timeout is above 0 and up to {LONGEST_TIMEOUT} seconds, not {timeout!r}")
    gathered, found = gather_some(registry.host(), inputs, reading), dict[int, Outcome]()
    with Batch(options, timeout, allow_unsandboxed) as batch:
        try:
            for index, outcome in batch.measure([item.source for item in gathered]):
                found[index] = outcome
                on_progress(len(found), len(gathered))
        except KeyboardInterrupt:
            if not found:
                raise
    warnings = []
    if batch.why_unsandboxed:
        warnings.append(f"running without the seccomp filter ({batch.why_unsandboxed})")
    if batch.host.emulated:
        warnings.append("this was measured under an emulator, so its figures say nothing about any CPU")
    found = dict(sorted(found.items()))
    results = [outcome.result for outcome in found.values()]
    try:
        results = with_bounds(batch.host, results)
    except (OpbenchError, OSError) as error:
        warnings.append(f"no bounds are shown: {error}")
    verdict = verdict_on([gathered[x] for x in found], [(x.reason, status) for x, status in found.values()])
    is_partial = len(found) < len(gathered)
    return TimedCode(batch.host, not batch.why_unsandboxed, results, is_partial, warnings, verdict)


def with_bounds(host: Host, results: Sequence[SnippetResult]) -> list[SnippetResult]:
    """From the newest stored figures of this CPU."""
    wanted = forms_needed(host.target, (x.form for result in results for x in result.instructions))
    with Store() as store:
        stored = StoredPorts(store, host)
        forms = stored.figures(wanted)
        for name, (_, old) in stored.forms(forms).items():
            forms[name] = ports_from(old, forms[name])
    core = CoreModel(host.target, forms.values(), stored.layout.width if stored.layout else None)
    return [with_bound(x, core) if x.status is Status.MEASURED else x for x in results]


def with_bound(result: SnippetResult, core: CoreModel) -> SnippetResult:
    bound = judged(predicted(result.dataflow, core), result.cycles if result.stable else None, core)
    return replace(result, bound=bound)
