"""Runs probes on one core, a group at a time."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial
from itertools import groupby

from msgspec.structs import replace

from opbench.bench.engine.budget import TimeBudget
from opbench.bench.engine.clock import CALIBRATED
from opbench.bench.engine.engine import Engine
from opbench.bench.engine.pool import usable_cpus
from opbench.bench.engine.program import Doubt, FaultError, precision_named
from opbench.bench.host import topology
from opbench.bench.host.identity import describe_host
from opbench.bench.probe.lab import Lab
from opbench.bench.probe.sampler import ProbeSampler
from opbench.bench.probe.table import Probe, is_named, probes_for
from opbench.results.records.run import PROBES_ONLY, Probed, Run
from opbench.results.reports.progress import progress_bar
from opbench.targets import registry

_WAIT, _GROUP_SECONDS, _APART = 4.0, 15.0, 0.4
"""Seconds: with no quiet; for a whole group; and that the takes of a stable time span."""
_TOLERANCE = 4 / 3
"""Times that of a figure, since a step is large and a cache never quite as steady as a unit."""
_UNSTEADY = "its times did not agree, or a neighbour disturbed them"


def survey(names: Sequence[str], cpu: int | None, precision: str) -> Run:
    """A run with the values of these probes and groups, or of all. After Ctrl-C it is partial."""
    usual, probes = precision_named(precision), probes_for(names)
    created, core = datetime.now(UTC).isoformat(timespec="seconds"), usable_cpus(cpu)[0]
    found: dict[Probe, list[Probed]] = {}
    with closing(ProbeSampler(core)) as sampler:
        host = replace(describe_host(registry.host().name, sampler.runner, core), clock=CALIBRATED)
        engine = Engine(sampler, usual._replace(tolerance=_TOLERANCE * usual.tolerance))
        with topology.pinned(core), suppress(KeyboardInterrupt), progress_bar("probes", len(probes)) as bar:
            lab = Lab(sampler, engine, core)

            def find(probe: Probe) -> None:
                found[probe] = list(_values(lab, probe))
                bar.update()

            for _, group in groupby(probes, lambda probe: probe.group):
                deadline = time.monotonic() + _GROUP_SECONDS * usual.patience
                engine.watch.begin(TimeBudget(_WAIT * usual.patience, deadline, _APART))
                engine.tasks.each(find, group)
        engine.clear()
    return Run(
        host=host,
        created=created,
        partial=len(found) < len(probes),
        settings={"precision": precision, PROBES_ONLY: "yes"},
        quiet_share=engine.watch.take().share,
        structure=tuple(x for probe in probes for x in found.get(probe, ()) if is_named(x, names)),
    )


def _values(lab: Lab, probe: Probe) -> Iterator[Probed]:
    try:
        values = probe.find(lab)
    except FaultError as error:
        values = [Probed(name=name, stable=False, note=f"its code failed: {error}") for name in probe.names]
    for value in map(partial(replace, group=probe.group), values):
        if lab.sampler.harness.emulated:
            yield replace(value, stable=False, note=Doubt.EMULATED.value if value.curve else value.note)
        else:
            yield value if value.stable or value.note else replace(value, note=_UNSTEADY)
