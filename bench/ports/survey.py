"""Adds the ports of its forms to a run of this host, and keeps them in the store as they are found."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain

from msgspec.structs import replace

from opbench.bench.engine.budget import TimeBudget
from opbench.bench.engine.pool import Pool, Portion
from opbench.bench.engine.program import Doubt
from opbench.bench.ports.core import CountUops, FindLayout, PortsCore
from opbench.bench.ports.counting import Pace
from opbench.bench.ports.fit import Finding
from opbench.bench.ports.gauge import STOPPED, NoisyError
from opbench.bench.ports.layout import Layout, port_uses
from opbench.bench.ports.stored import StoredPorts, layout_of, with_layout
from opbench.bench.sweep.session import Session, batches
from opbench.bench.sweep.sweeper import with_probes
from opbench.results.records.run import FormResult, Run, Status
from opbench.results.reports.progress import progress_bar
from opbench.results.store.store import Store
from opbench.targets.errors import OpbenchError

_BUDGET = TimeBudget(wait=30.0)
_FORMS_FOR_A_CORE, _PORTION = 150, Portion(in_a_turn=1, at_once=3)
_TRIES = 4
_SAVE_SECONDS = 2.0


class Search:
    def __init__(self, session: Session, store: Store, before: Run, is_whole: bool) -> None:
        self._session, self._store, self._before, self._is_whole = session, store, before, is_whole
        self._header, self._forms = replace(before, forms=()), {form.form: form for form in before.forms}
        self._measured = [form.form for form in before.forms if form.status is Status.MEASURED]
        remote = partial(PortsCore.on, session.core_options)
        self._pool = Pool(PortsCore(session.core), remote, session.cpus)
        self.was_stopped = False

    @property
    def run(self) -> Run:
        """As far as it has come. It has no issue width if no layout was found."""
        return replace(self._header, forms=tuple(self._forms.values()))

    def complete(self) -> None:
        """A whole search that was stopped goes on where it was. Any other finds its layout afresh."""
        earlier, wanted = layout_of(self._before), self._measured
        stopped = [name for name in wanted if self._forms[name].ports_reason == STOPPED]
        known = earlier if stopped or not self._is_whole else None
        with closing(self._pool):
            layout = self._layout(
                known or (None if self._is_whole else StoredPorts(self._store, self._session.host).layout)
            )
            if layout and layout == earlier and stopped and self._is_whole:
                wanted = stopped
            # The ports that a run has already may go by other names, or be more than this search will find.
            had_all = all(x.ports is not None or x.ports_reason for x in map(self._forms.__getitem__, wanted))
            saves_early = earlier is None or wanted is stopped or (self._is_whole and not had_all)
            if layout:
                self._count_all(layout, wanted, saves_early and self._is_whole)
        if not layout:
            if self._is_whole and not self._before.id:
                self._store.save(self._before)  # The next try need not sweep again.
            self._header = replace(self._header, id=None)
        elif self._header.id and (
            saves_early or (not self.was_stopped and (self._is_whole or earlier == layout))
        ):
            self._store.amend(self.run)
        else:
            self._header = replace(self._header, id=self._store.save(self.run))
        if self._header.id and self._is_whole:
            self._header = with_probes(self._store, self._header)

    def _layout(self, known: Layout | None) -> Layout | None:
        found: object = NoisyError(Doubt.EMULATED.value)
        if not self._measured:
            return None
        try:
            if not self._session.host.emulated:
                ((_, found),) = (
                    x for results in self._pool.map([FindLayout(known)], _BUDGET, 1) for x in results
                )
        except KeyboardInterrupt:
            found, self.was_stopped = NoisyError(STOPPED), True
        layout = found if isinstance(found, Layout) else None
        self._header = with_layout(self._header, layout)
        if not layout:
            self._mark(self._measured, str(found))
        return layout

    def _count_all(self, layout: Layout, wanted: Sequence[str], saves: bool) -> None:
        self._mark(wanted, STOPPED)
        unsaved, saved_at = list(wanted), 0.0
        try:
            with progress_bar("ports", len(wanted)) as bar:
                for name, finding in self._findings(layout, wanted):
                    self._forms[name] = _with_finding(self._forms[name], finding)
                    unsaved.append(name)
                    bar.update()
                    if saves and time.monotonic() > saved_at + _SAVE_SECONDS:
                        with suppress(OpbenchError):  # The last save, which has them all, will tell.
                            self._save(unsaved)
                        unsaved, saved_at = [], time.monotonic()
        except KeyboardInterrupt:
            self.was_stopped = True

    def _findings(self, layout: Layout, names: Sequence[str]) -> Iterator[tuple[str, Finding]]:
        """One mix that a neighbour keeps from being timed costs its batch, which comes again in parts."""
        waiting = batches(names)
        for tries_left in reversed(range(_TRIES)):
            items = [CountUops(layout, {x: _pace(self._forms[x]) for x in batch}) for batch in waiting]
            cores, waiting = sum(map(len, waiting)) // _FORMS_FOR_A_CORE, []
            for at, found in chain.from_iterable(self._pool.map(items, _BUDGET, cores, _PORTION)):
                if isinstance(found, dict):
                    yield from found.items()
                elif tries_left:
                    waiting += batches(list(items[at].paces))
                else:
                    yield from ((name, Finding(None, None, str(found))) for name in items[at].paces)
            if not waiting:
                return

    def _mark(self, names: Sequence[str], reason: str) -> None:
        self._forms |= {name: _with_finding(self._forms[name], Finding(None, None, reason)) for name in names}

    def _save(self, names: Sequence[str]) -> None:
        if self._header.id:
            self._store.amend(replace(self._header, forms=tuple(self._forms[name] for name in names)))
        else:
            self._header = replace(self._header, id=self._store.save(self.run))


def _pace(form: FormResult) -> Pace | None:
    figure = next(iter(form.throughput), None)
    return Pace(figure.cycles, figure.breaker) if figure and figure.stable and figure.cycles else None


def _with_finding(form: FormResult, finding: Finding) -> FormResult:
    ports = None if finding.uops is None else port_uses(finding.uops, finding.held)
    return replace(form, ports=ports, ports_reason=finding.reason, issue_slots=finding.slots)
