"""Puts what the probes found into the store."""

from msgspec.structs import replace

from opbench.bench.sweep.sweeper import host_change
from opbench.results.records.run import Origin, Run
from opbench.results.store.store import Store


def keep(store: Store, probed: Run) -> Run:
    """The values join the newest run of this very host, unless they would replace a stable one there.

    They then make a run of their own, so that the two can be compared. Returns them with that run's id.
    """
    headers = (summary.header for summary in reversed(store.runs()))
    # Probes need no cycle counter, so a sweep that had one is of the same host all the same.
    own = (x for x in headers if not host_change(replace(x.host, clock=probed.host.clock), probed.host))
    newest = next((run for run in own if run.origin is Origin.MEASURED and not run.partial), None)
    names = {value.name for value in probed.structure}
    if newest and not any(value.stable and value.name in names for value in newest.structure):
        others = (value for value in newest.structure if value.name not in names)
        store.amend(replace(newest, structure=(*others, *probed.structure)))
        return replace(probed, id=newest.id)
    # `partial` is for a sweep that can be resumed. Every value here is whole.
    return replace(probed, id=store.save(replace(probed, partial=False)))
