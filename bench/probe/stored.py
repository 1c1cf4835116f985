"""Puts what the probes found into the store."""

from datetime import timedelta

from msgspec.structs import replace

from opbench.bench.sweep.sweeper import runs_of_host
from opbench.results.records.identity import may_be_whole_sweep
from opbench.results.records.run import PROBES_ONLY, Run
from opbench.results.records.run_json import moment
from opbench.results.store.store import Store


def keep(store: Store, probed: Run) -> Run:
    """The values join this very host's newest whole sweep, or else its newest run. Returns them with its id.

    Stable ones that they replace move to a run just before it, so that the two can be compared.
    """
    if not (runs := runs_of_host(store, probed.host)):
        # `partial` is for a sweep that can be resumed. Every value here is whole.
        return replace(probed, id=store.save(replace(probed, partial=False)))
    sweeps = [run for run in runs if may_be_whole_sweep(run.header)] or runs
    most = max(run.measured for run in sweeps)
    home = [run.header for run in sweeps if 2 * run.measured >= most][-1]
    values = {value.name: value for value in home.structure}
    stable = {name for name, value in values.items() if value.stable}
    new = {value.name: value for value in probed.structure if value.stable or value.name not in stable}
    if replaced := tuple(value for name, value in values.items() if name in stable and name in new):
        before = (moment(home.created or "") - timedelta(seconds=1)).isoformat(timespec="seconds")
        store.save(Run(host=home.host, created=before, settings={PROBES_ONLY: "yes"}, structure=replaced))
    store.amend(replace(home, structure=tuple((values | new).values())))
    return replace(probed, id=home.id)
