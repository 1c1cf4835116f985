"""Says what bounds the snippets that were timed here, from the stored figures of this CPU."""

from collections.abc import Sequence
from dataclasses import replace

from opbench.bench.commands.options.run_options import warn
from opbench.bench.ports.stored import StoredPorts, ports_from
from opbench.results.analysis.bounds import judged, predicted
from opbench.results.analysis.core_model import CoreModel, forms_needed
from opbench.results.records.run import Host, Status
from opbench.results.records.snippet_records import SnippetResult
from opbench.results.store.store import Store
from opbench.targets.errors import OpbenchError


def with_bounds(host: Host, results: Sequence[SnippetResult]) -> list[SnippetResult]:
    """No fault of the store stops it."""
    wanted = forms_needed(host.target, (x.form for result in results for x in result.instructions))
    try:
        with Store() as store:
            stored = StoredPorts(store, host)
            forms = stored.figures(wanted)
            for name, (_, old) in stored.forms(forms).items():
                forms[name] = ports_from(old, forms[name])
    except (OpbenchError, OSError) as error:
        warn(f"no bounds are shown: {error}")
        return list(results)
    core = CoreModel(host.target, forms.values(), stored.layout.width if stored.layout else None)
    return [with_bound(x, core) if x.status is Status.MEASURED else x for x in results]


def with_bound(result: SnippetResult, core: CoreModel) -> SnippetResult:
    bound = judged(predicted(result.dataflow, core), result.cycles if result.stable else None, core)
    return replace(result, bound=bound)
