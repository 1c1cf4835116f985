"""Adds the ports of its forms to a run of this host."""

from dataclasses import replace

from opbench.bench.engine.timer import EMULATED
from opbench.bench.host import topology
from opbench.bench.ports.counting import Finding, Pace, UopCounter
from opbench.bench.ports.discovery import discover, still_holds
from opbench.bench.ports.gauge import STOPPED, Gauge, NoisyError
from opbench.bench.ports.host_machine import HostMachine, candidates
from opbench.bench.ports.layout import Layout, port_uses
from opbench.bench.ports.stored import with_layout
from opbench.bench.ports.visits import settled_findings
from opbench.bench.sweep.choice import swept_forms
from opbench.bench.sweep.session import Session
from opbench.results.records.run import FormResult, Run, Status


def with_ports(session: Session, run: Run, known: Layout | None) -> Run:
    """Uses the `known` layout if it holds. The run gets no issue width if no layout can be found."""
    measured = [form for form in run.forms if form.status is Status.MEASURED]
    if not measured:
        return run
    try:
        if session.host.emulated:
            raise NoisyError(EMULATED)
        with topology.pinned(session.lane.cpu):
            machine = HostMachine(session.lane.timer)
            gauge = Gauge(machine)
            layout = known if known and still_holds(gauge, known) else _discover(session, gauge)
            paces = {form.form: _pace(form) for form in measured}
            findings = settled_findings(machine, UopCounter(gauge, layout), paces)
        run = with_layout(run, layout)
    except (NoisyError, KeyboardInterrupt) as error:
        findings = {form.form: Finding(None, None, str(error) or STOPPED) for form in measured}
        run = with_layout(run, None)
    return replace(run, forms=tuple(_with_finding(form, findings.get(form.form)) for form in run.forms))


def _discover(session: Session, gauge: Gauge) -> Layout:
    assert session.target.idioms
    return discover(gauge, candidates(session.target.idioms, swept_forms(session.target, session.features)))


def _pace(form: FormResult) -> Pace | None:
    figure = next(iter(form.throughput), None)
    return Pace(figure.cycles, figure.breaker) if figure and figure.stable and figure.cycles else None


def _with_finding(form: FormResult, finding: Finding | None) -> FormResult:
    if finding is None:
        return form
    ports = None if finding.uops is None else port_uses(finding.uops)
    return replace(form, ports=ports, ports_reason=finding.reason, issue_slots=finding.slots)
