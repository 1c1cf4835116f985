"""Judges the histories of a CPU and of its hosts: what has regressed, and how much could be judged."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from opbench.results.analysis.defaults import DEFAULT_MIN_COVERAGE, DEFAULT_THRESHOLD
from opbench.results.analysis.events import Event, Failure, events_of, largest_first
from opbench.results.analysis.figure_history import Change, examine
from opbench.results.analysis.figure_table import MEASURED, PRESENT, TRIED, last_true
from opbench.results.analysis.gate import (
    TOO_UNSTABLE,
    Coverage,
    Doubt,
    Gate,
    GateVerdict,
    Unjudged,
    coverage_doubt,
    stopped_doubt,
    worst,
)
from opbench.results.analysis.history import History, Timeline, read_history, timelines
from opbench.results.analysis.history_steps import RUNS_NEEDED
from opbench.results.analysis.sources import Source, began
from opbench.results.analysis.structure_changes import StructureChange, structure_history
from opbench.results.records.run import Status
from opbench.targets.errors import InputError

_SWEEP_MORE = f"Telling a change from noise takes {RUNS_NEEDED} stable readings of a figure, so sweep again."
_DOUBTS = {
    Unjudged.UNSTABLE: TOO_UNSTABLE,
    Unjudged.UNDECIDED: Doubt("Too many figures have no value, or have become upper bounds.", "Sweep again."),
    Unjudged.MISSING: Doubt(
        "The newest sweep lacks too many of the figures that earlier ones had.",
        "Sweep again. If they are gone for good, accept that with `--since RUN`.",
    ),
    Unjudged.NO_HISTORY: Doubt("Too few figures have a history.", _SWEEP_MORE),
    Unjudged.JUMPY: Doubt(
        "Too many figures jump about from run to run.",
        "Sweep again: a slowdown counts once it outlasts the jumps. `opbench doctor` may tell their cause.",
    ),
}


@dataclass(frozen=True, slots=True)
class Rules:
    threshold: float = DEFAULT_THRESHOLD
    min_coverage: float = DEFAULT_MIN_COVERAGE
    since: Source | None = None
    """Whatever had happened by the time of this run is accepted."""


@dataclass(frozen=True, slots=True, eq=False)
class Findings:
    """Of one history: a CPU model's, or a host's."""

    timeline: Timeline
    events: tuple[Event, ...]
    unconfirmed: tuple[Change, ...]
    """Slower, but not yet for long enough."""
    accepted: frozenset[str]
    """The forms with a regression that `Rules.since` accepts."""
    gate: Gate
    is_retired: bool
    """No more runs are to come, so its doubts could never be cleared, and do not count."""
    hosts: tuple["Findings", ...] = ()
    structure: tuple[StructureChange, ...] = ()
    """The values of the core's structure that are worse than they were, confirmed or not."""

    @property
    def with_hosts(self) -> tuple["Findings", ...]:
        return self, *self.hosts

    @property
    def regressed_forms(self) -> set[str]:
        """Here or on any of the hosts."""
        events = (event for one in self.with_hosts for event in one.events)
        return {form for event in events if event.slower for form in event.forms}


def gating(findings: Iterable[Findings]) -> list[Findings]:
    """The histories, of models and of their hosts, on which a verdict rests."""
    histories = [one for cpu in findings for one in cpu.with_hosts]
    if all(one.is_retired for one in histories):
        return histories
    return [one for one in histories if one.gate.regressed or not one.is_retired]


def verdict_of(findings: Iterable[Findings]) -> GateVerdict:
    return worst(one.gate.verdict for one in gating(findings))


def coverage_of(findings: Iterable[Findings]) -> Coverage:
    """A figure counts once in each history that has it."""
    parts = [one.gate.coverage for one in gating(findings)]
    return Coverage(sum(part.judged for part in parts), sum((part.unjudged for part in parts), Counter()))


def rules_since(since: Source | None, threshold: float, min_coverage: float) -> Rules:
    if since and since.header.created is None:
        raise InputError(f'--since {since.name}: the run has no "created" time')
    return Rules(threshold, min_coverage, since)


def find_all(runs: Sequence[Source], rules: Rules, where: str) -> list[Findings]:
    """The findings of each CPU. `where` says where the runs were looked for."""
    tracked = [timeline for timeline in timelines(runs) if timeline.tracked]
    if not tracked:
        # A gate that lost its store must not pass in silence.
        raise InputError(f"there is no run of real hardware {where}; `opbench sweep` adds one")
    return [find_regressions(timeline, rules) for timeline in tracked]


def find_regressions(timeline: Timeline, rules: Rules) -> Findings:
    hosts = [judge_history(read_history(host), rules) for host in timeline.hosts]
    return judge_history(read_history(timeline), rules, hosts)


def judge_history(history: History, rules: Rules, hosts: Sequence[Findings] = ()) -> Findings:
    """What `hosts` have found and fully explain is left to them."""
    timeline, runs = history.timeline, history.timeline.runs
    since = began(rules.since.header) if rules.since else None
    accepted = sum(began(run.header) <= since for run in runs) if since else 0
    changes: list[Change] = []
    unconfirmed: list[Change] = []
    accepted_forms: set[str] = set()
    table, lost = history.table, _accepted_losses(history, accepted)
    figures = examine(history, rules.threshold, accepted)
    coverage = Coverage(len(table.names) - len(figures.keys() | lost))
    for column, found in figures.items():
        form = table.forms[table.form_of[column]]
        if column not in lost:
            coverage.count(form, table.names[column], found.unjudged)
        changes += found.changes
        unconfirmed += [found.unconfirmed] if found.unconfirmed else []
        if found.has_accepted:
            accepted_forms.add(form)
    failures = list(_failures(history))
    accepted_forms |= {failure.form for failure in failures if failure.arrived < accepted}
    # What a host has not yet confirmed may be confirmed by the others, and is then the model's.
    is_ours = _left_open(timeline, {one.timeline.host: _confirmed(one) for one in hosts})
    is_our_suspect = _left_open(timeline, {x.timeline.host: [*_confirmed(x), *x.unconfirmed] for x in hosts})
    events = events_of(
        history,
        [one for one in changes if is_ours(one)],
        [one for one in failures if one.arrived >= accepted and is_ours(one)],
    )
    known = {change.name for host in hosts for change in host.structure if change.is_confirmed}
    # A history of figures is not held back by a structure that was probed once.
    tally = Coverage() if table.names else coverage
    structure = [
        x for x in structure_history(timeline.probed, rules.threshold, since, tally) if x.name not in known
    ]
    has_regressed = any(event.slower for event in events) or any(x.is_confirmed for x in structure)
    newest_runs = {len(runs) - 1, *last_true(history.due).tolist()}
    doubts = tuple(_doubts(history, newest_runs, coverage, rules.min_coverage))
    return Findings(
        timeline,
        events,
        largest_first(filter(is_our_suspect, unconfirmed)),
        frozenset(accepted_forms),
        Gate(has_regressed, coverage, doubts),
        timeline.is_replaced or (since is not None and began(timeline.newest) < since),
        tuple(hosts),
        tuple(structure),
    )


def _accepted_losses(history: History, accepted: int) -> set[int]:
    """The figures without which an accepted sweep ran to its end, and which none has had since."""
    table = history.table
    is_finished = np.array([not run.header.partial for run in history.timeline.runs[:accepted]], bool)
    last_accepted = last_true(history.due[:accepted] & is_finished[:, None])[table.form_of]
    return set(np.flatnonzero(last_true(table.states & PRESENT > 0) < last_accepted).tolist())


def _doubts(history: History, newest_runs: set[int], coverage: Coverage, least: float) -> Iterator[Doubt]:
    runs = history.timeline.runs
    has_yardstick = any(not runs[at].header.partial for at in history.whole)
    for at in sorted(newest_runs):
        if runs[at].header.partial:
            yield from stopped_doubt(runs[at].name, least, has_yardstick and at in history.whole)
    doubts = _DOUBTS
    if not coverage.judged:
        again = " A run that is named again counts once." if history.repeats else ""
        doubts = doubts | {Unjudged.NO_HISTORY: Doubt(f"No figure has a history.{again}", _SWEEP_MORE)}
    yield from coverage_doubt(coverage, least, doubts)


def _failures(history: History) -> Iterator[Failure]:
    """The forms that have failed since they were last measured."""
    table = history.table
    measured, bare = last_true(table.outcomes == MEASURED), table.outcomes == TRIED
    last_measured = dict(zip(table.forms, measured.tolist(), strict=True))
    suspects: dict[int, list[str]] = {}
    for at, form in np.argwhere(bare & (measured >= 0) & (np.arange(len(bare))[:, None] > measured)).tolist():
        suspects.setdefault(at, []).append(table.forms[form])
    failures: dict[str, Failure] = {}
    for at, forms in sorted(suspects.items()):
        for result in history.timeline.runs[at].forms(forms):
            if result.status is Status.FAILED:
                first = failures[result.form].arrived if result.form in failures else at
                reason = result.reason or "no reason"
                failures[result.form] = Failure(result.form, reason, last_measured[result.form], first)
    yield from failures.values()


def _confirmed(findings: Findings) -> list[Change | Failure]:
    return [one for event in findings.events for one in event.changes or event.failures]


def _left_open(
    model: Timeline, by_host: Mapping[str | None, Iterable[Change | Failure]]
) -> Callable[[Change | Failure], bool]:
    """A test that keeps a model's history from reporting again what its hosts' histories report."""

    def key(one: Change | Failure) -> object:
        return (one.form, one.figure, one.slower) if isinstance(one, Change) else one.form

    names = [run.header.host.name for run in model.runs]
    found = {host: set(map(key, some)) for host, some in by_host.items()}

    def is_open(one: Change | Failure) -> bool:
        first, *later = names[one.arrived :]
        return key(one) not in found.get(first, ()) or not found.keys() >= set(later)

    return is_open
