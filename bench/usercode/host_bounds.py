"""Says what bounds the snippets that are timed here, from the newest stored figures of this CPU."""

from collections.abc import Callable
from dataclasses import replace

from msgspec import structs

from opbench.bench.ports.stored import StoredPorts, ports_from
from opbench.results.analysis.bounds import Detail, judged, mispredicted, predicted
from opbench.results.analysis.core_model import CoreModel, forms_needed
from opbench.results.records.dataflow import Dataflow
from opbench.results.records.identity import identity
from opbench.results.records.run import FormResult, Host, Probed, Run
from opbench.results.records.snippet_records import SnippetResult
from opbench.results.store.store import Store
from opbench.targets.errors import OpbenchError


class HostBounds:
    """It reads only the forms that the snippets use. No fault of the store stops it."""

    def __init__(
        self, host: Host, let_others_ask: Callable[[], None] = lambda: None, explains: bool = False
    ) -> None:
        """`let_others_ask` is called before the store is read, so that one reading serves many snippets."""
        self._host, self._let_others_ask = host, let_others_ask
        self._detail = Detail.SHARES if explains else Detail.ADVICE
        self._asked: set[str] = set()
        self._unread = forms_needed(host.target, ())
        self._core: CoreModel | None = None
        self.problem: str | None = None

    def added_to(
        self, result: SnippetResult, dataflow: Dataflow | None, surprises: float = 0
    ) -> SnippetResult:
        """With `surprises`, the dataflow is that of one of several ways that its passes take."""
        self._unread |= {x.form for x in result.instructions} - self._asked
        if self._unread and not self.problem:
            self._let_others_ask()
        if self._unread and not self.problem:
            try:
                self._read()
            except (OpbenchError, OSError) as error:
                self.problem = str(error)
        return (
            with_bound(result, dataflow, self._core, self._detail, surprises)
            if self._core and not self.problem
            else result
        )

    def _read(self) -> None:
        names, self._unread = self._unread, set()
        self._asked |= names
        with Store() as store:
            stored = StoredPorts(store, self._host)
            forms = _figures(stored, names)
            probed = () if self._core else newest_structure(store, self._host)
        if self._core:
            self._core.add(forms)
        else:
            self._core = CoreModel(
                self._host.target, forms, stored.layout.width if stored.layout else None, probed
            )


def newest_structure(store: Store, host: Host) -> list[Probed]:
    """Of this CPU model: the newest stable value of each name."""
    model = identity(Run(host=host))
    runs = (run.header for run in store.runs() if identity(run.header) == model)
    return list({x.name: x for run in runs for x in run.structure if x.stable}.values())


def _figures(stored: StoredPorts, names: set[str]) -> list[FormResult]:
    forms = stored.figures(names)
    for name, (_, old) in stored.forms(forms).items():
        forms[name] = ports_from(old, forms[name])
    return list(forms.values())


def with_bound(
    result: SnippetResult,
    dataflow: Dataflow | None,
    core: CoreModel,
    detail: Detail = Detail.ADVICE,
    surprises: float = 0,
) -> SnippetResult:
    bound = predicted(dataflow and structs.replace(dataflow, latencies={}), core, detail)
    cycles = result.cycles if result.stable else None
    return replace(
        result,
        bound=mispredicted(bound, surprises, cycles, core) if surprises else judged(bound, cycles, core),
    )
