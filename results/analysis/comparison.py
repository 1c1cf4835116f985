"""Which figures differ between two runs, whether they are two sweeps, a sweep and a model, or a table."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from statistics import median
from typing import NamedTuple

from opbench.results.analysis.by_extension import Judged, Summary, by_extension
from opbench.results.analysis.comparison_gate import Contents, failures, gate_of, is_same_cpu
from opbench.results.analysis.defaults import DEFAULT_MIN_COVERAGE, DEFAULT_THRESHOLD
from opbench.results.analysis.gate import Coverage, Gate, Unjudged
from opbench.results.analysis.host_changes import HostChange, host_changes
from opbench.results.analysis.levels import levels
from opbench.results.analysis.sources import Source, narrowed, source_of
from opbench.results.analysis.structure_changes import StructureChange, compare_structure
from opbench.results.analysis.unpaired import UNLIKE, with_cases_for, with_unpaired_of
from opbench.results.records.readings import Reading, Readings, readings_of
from opbench.results.records.run import FormResult, LatencyKind, Origin, Run
from opbench.targets.errors import InputError

_LATENCY_FLOOR, _THROUGHPUT_FLOOR = 0.2, 0.03
"""In cycles. Latencies are whole numbers or nearly, whereas five ports for six cost a throughput 0.03."""

# A chain of eliminated moves still needs issue slots, so a latency of nothing measures up to this much.
_NO_LATENCY_CYCLES = 0.5
# Keeps 1.05 against 1.00 on the right side of a limit of 0.05, which binary fractions would not.
_ROUNDING = 1e-9


class Side(NamedTuple):
    """What a comparison needs of a run."""

    origin: Origin
    readings: Readings


class Verdict(Enum):
    SAME = auto()
    SLOWER = auto()
    FASTER = auto()
    UNSTABLE = auto()
    UNDECIDED = auto()
    """A figure has no value, or is only an upper bound that leaves room for the other."""


_UNJUDGED = {Verdict.UNSTABLE: Unjudged.UNSTABLE, Verdict.UNDECIDED: Unjudged.UNDECIDED}


@dataclass(frozen=True, slots=True)
class Difference:
    form: str
    figure: str
    before: Reading
    after: Reading
    trapped: bool = False
    """Either run found the form trapped, so this is the time of a hypervisor or a kernel."""

    @property
    def cycles(self) -> tuple[float, float]:
        """Before and after, with no dependency counted as no cycles."""
        return self.before.cycles or 0.0, self.after.cycles or 0.0

    @property
    def slower(self) -> bool:
        return self.cycles[1] > self.cycles[0]


@dataclass(frozen=True, slots=True)
class Group:
    """Differences in one kind of figure that went from about the same value to about the same value."""

    before: Reading
    after: Reading
    members: tuple[Difference, ...]

    @property
    def slower(self) -> bool:
        return self.members[0].slower

    @property
    def trapped(self) -> bool:
        return self.members[0].trapped


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    before: Run
    """With no forms, as is `after`."""
    after: Run
    threshold: float
    groups: tuple[Group, ...]
    """The largest change first, and those of trapped forms last."""
    verdicts: Mapping[Verdict, int]
    """How many of the figures that both runs have got each verdict."""
    new: Mapping[str, str]
    """The forms that only `after` measured, each with why `before` did not."""
    missing: Mapping[str, str]
    failures: Mapping[str, str]
    """Those of `missing` that now fault or time out, each with the reason."""
    host_changes: tuple[HostChange, ...]
    gate: Gate
    is_of_one_cpu: bool
    """opbench measured both on the same CPU model, so that a slower figure is a regression."""
    extensions: tuple[Summary, ...]
    """Empty if `is_of_one_cpu`."""
    structure: tuple[StructureChange, ...] = ()

    @property
    def compared(self) -> int:
        return sum(self.verdicts[verdict] for verdict in (Verdict.SAME, Verdict.SLOWER, Verdict.FASTER))


def compare(before: Run, after: Run, threshold: float = DEFAULT_THRESHOLD) -> Comparison:
    return compare_sources(source_of(before, "BEFORE"), source_of(after, "AFTER"), threshold)


def compare_sources(
    before: Source,
    after: Source,
    threshold: float,
    min_coverage: float = DEFAULT_MIN_COVERAGE,
    what: Sequence[str] = (),
) -> Comparison:
    """With `what`, the differences, the coverage and the verdict are of the forms that it names."""
    targets = before.header.host.target, after.header.host.target
    if targets[0] != targets[1]:
        raise InputError(
            f"cannot compare a run of {targets[0]!r} with one of {targets[1]!r}: "
            "they are different instruction sets, so they have no form in common"
        )
    if what:
        before, after = narrowed((before, after), what)
    old, new = _contents(before), _contents(after)
    origins = before.header.origin, after.header.origin
    sides = [
        side_of(x.header.origin, x.forms.values(), with_uops=True)
        if Origin.MODEL in origins
        else Side(x.header.origin, x.readings)
        for x in (old, new)
    ]
    verdicts, coverage, differences = dict.fromkeys(Verdict, 0), Coverage(), []
    same_method = origins == (Origin.MEASURED, Origin.MEASURED)
    is_of_one_cpu = same_method and is_same_cpu(before.header, after.header)
    compared: list[Judged] = []
    for pair, verdict in judged(sides[0], sides[1], threshold):
        verdicts[verdict] += 1
        if not (is_of_one_cpu or pair.trapped or verdict in _UNJUDGED):
            extension = new.forms[pair.form].extension or old.forms[pair.form].extension
            compared.append(Judged(extension, pair.figure, verdict.name.lower(), *pair.cycles))
        if verdict in (Verdict.SLOWER, Verdict.FASTER):
            differences.append(pair)
        # No sweep, however quiet, could hold an upper bound against a model's or a table's lower figure.
        if verdict is not Verdict.UNDECIDED or same_method:
            coverage.count(pair.form, pair.figure, _UNJUDGED.get(verdict))
    failed = failures(old, new)
    structure = compare_structure(before, after, threshold, coverage)
    is_worse = bool(verdicts[Verdict.SLOWER] or failed) or any(change.is_worse for change in structure)
    return Comparison(
        before=before.header,
        after=after.header,
        threshold=threshold,
        groups=_group(differences),
        verdicts=verdicts,
        new=_measured_only_in(new, old),
        missing=_measured_only_in(old, new),
        failures=failed,
        host_changes=host_changes(before.header, after.header),
        gate=gate_of(old, new, is_worse, coverage, min_coverage),
        is_of_one_cpu=is_of_one_cpu,
        extensions=by_extension(compared),
        structure=structure,
    )


def _contents(run: Source) -> Contents:
    forms = run.bare_forms()
    return Contents(run.name, run.header, readings_of(forms), {form.form: form for form in forms})


def side_of(origin: Origin, forms: Collection[FormResult], with_uops: bool = False) -> Side:
    readings = readings_of(forms)
    for form in forms:
        if with_uops and form.uops is not None:
            readings[form.form]["uops"] = Reading(form.uops, 0.0, True, LatencyKind.EXACT.value)
    return Side(origin, readings)


def judged(
    before: Side, after: Side, threshold: float, only_apart: bool = False
) -> Iterator[tuple[Difference, Verdict]]:
    """Each figure that both have. `only_apart` saves the time for those that are too close to differ."""
    same_method = before.origin is after.origin is Origin.MEASURED
    for form, figures in before.readings.items():
        others = after.readings.get(form, {})
        ours, theirs = with_unpaired_of(figures, others), with_unpaired_of(others, figures)
        if not same_method:
            ours, theirs = with_cases_for(ours, others), with_cases_for(theirs, figures)
        trapped = any(one.trapped for one in (*figures.values(), *others.values()))
        for name, old in ours.items():
            new = theirs.get(name)
            if not new or (only_apart and abs((new.cycles or 0) - (old.cycles or 0)) <= _THROUGHPUT_FLOOR):
                continue
            pair, verdict = (
                Difference(form, name, old, new, trapped),
                judge(name, old, new, threshold, same_method),
            )
            differs = verdict in (Verdict.SLOWER, Verdict.FASTER)
            is_known = differs and same_method and _was_seen(pair, threshold)
            yield pair, Verdict.UNSTABLE if is_known else verdict


def judge(
    figure: str,
    before: Reading,
    after: Reading,
    threshold: float = DEFAULT_THRESHOLD,
    same_method: bool = True,
) -> Verdict:
    """`same_method` says that two upper bounds timed the same helpers, so that they can be compared."""
    if not (before.stable and after.stable):
        return Verdict.UNSTABLE
    if not (has_value(before) and has_value(after)):
        return Verdict.UNDECIDED
    old, new = before.cycles or 0.0, after.cycles or 0.0
    if abs(new - old) <= max(before.spread + after.spread, floor_of(figure), threshold * old) + _ROUNDING:
        return Verdict.SAME
    if figure.startswith("latency") and min(old, new) == 0 and max(old, new) <= _NO_LATENCY_CYCLES:
        return Verdict.SAME
    if UNLIKE in (before.kind, after.kind):
        return Verdict.UNDECIDED
    lower, higher = (before, after) if old < new else (after, before)
    if higher.kind == LatencyKind.AT_MOST and not (same_method and lower.kind == LatencyKind.AT_MOST):
        return Verdict.UNDECIDED
    return Verdict.SLOWER if new > old else Verdict.FASTER


def floor_of(figure: str) -> float:
    """The most cycles by which a figure of this kind can change and still be the same."""
    return _LATENCY_FLOOR if figure.startswith("latency") else _THROUGHPUT_FLOOR


def has_value(reading: Reading) -> bool:
    return reading.cycles is not None or reading.kind == LatencyKind.INDEPENDENT


def is_among(
    speeds: Iterable[float], cycles: float, figure: str, old: float, new: float, threshold: float
) -> bool:
    """Whether one of `speeds` is `cycles`, which is one end of a change from `old` to `new`."""
    # Half the gap keeps a large threshold from taking any speed for the other's.
    slack = min(max(floor_of(figure), threshold * old), abs(new - old) / 2)
    return any(abs(speed - cycles) <= slack for speed in speeds)


def _was_seen(pair: Difference, threshold: float) -> bool:
    """Whether either run met the other's value on its own host, which makes it no sign of a change."""
    old, new = pair.cycles
    ends = (pair.before, new), (pair.after, old)
    return any(is_among(one.also, theirs, pair.figure, old, new, threshold) for one, theirs in ends)


def _group(differences: list[Difference]) -> tuple[Group, ...]:
    level = levels(value for difference in differences for value in difference.cycles)
    alike: dict[object, list[Difference]] = defaultdict(list)
    for one in differences:
        kinds = one.figure.partition(" ")[0], one.before.kind, one.after.kind, one.trapped
        alike[kinds, one.slower, level[one.cycles[0]], level[one.cycles[1]]].append(one)
    groups = [
        Group(_typical(one.before for one in members), _typical(one.after for one in members), tuple(members))
        for members in alike.values()
    ]
    return tuple(sorted(groups, key=lambda group: (group.trapped, -_size(group))))


def _typical(readings: Iterable[Reading]) -> Reading:
    first, *rest = readings
    if first.cycles is None:
        return first
    return first._replace(cycles=median(one.cycles or 0.0 for one in (first, *rest)))


def _size(group: Group) -> float:
    # Half a cycle added to both keeps a change from next to nothing from outranking all the others.
    return abs(math.log(((group.after.cycles or 0.0) + 0.5) / ((group.before.cycles or 0.0) + 0.5)))


def _measured_only_in(run: Contents, other: Contents) -> dict[str, str]:
    return {
        form: f"{x.status}: {x.reason or 'no reason'}" if (x := other.forms.get(form)) else "absent"
        for form in run.readings
        if run.has_measured(form) and not other.has_measured(form)
    }
