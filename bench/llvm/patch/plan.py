"""Decides what to change: first the definitions that most of their users contradict, then single opcodes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from opbench.bench.llvm.patch import opcodes
from opbench.bench.llvm.patch.draft import Draft, Split, part, with_part
from opbench.bench.llvm.patch.evidence import Axis, Evidence, Obstacle
from opbench.bench.llvm.patch.fitting import Fitter
from opbench.bench.llvm.patch.layout import Layout
from opbench.bench.llvm.patch.style import Style
from opbench.bench.llvm.resources import merged
from opbench.bench.llvm.schedule import Cost, Slot, in_sequence, side_by_side
from opbench.bench.llvm.source_model import Placed, SourceModel
from opbench.results.analysis.predictions import PLACEHOLDER_LATENCY

_LEAST_MEASURED_SHARE, _LEAST_IF_CONTESTED = 2 / 3, 0.9
"""Of a definition's opcodes, since those that the run never saw change with it."""
_PROPOSALS_TRIED = 3


@dataclass(frozen=True, eq=False)
class Case:
    placed: Placed
    evidence: Evidence
    is_chosen: bool
    """Forms that --only or --extension leave out set no value, and still must not be made worse."""


class Planner:
    def __init__(
        self, model: SourceModel, layout: Layout, style: Style, fitter: Fitter, cases: Sequence[Case]
    ) -> None:
        self._model, self._schedule = model, model.schedule
        self._layout, self._style, self._fitter = layout, style, fitter
        self._draft = Draft(self._schedule, layout)
        self.obstacles: dict[tuple[str, Axis], Obstacle] = {}
        """By form."""
        self.cases = [case for case in cases if self._is_understood(case)]
        self._by_opcode: dict[str, list[Case]] = defaultdict(list)
        self._by_write: dict[str, list[Case]] = defaultdict(list)
        for case in self.cases:
            self._by_opcode[case.placed.opcode].append(case)
            for write in self._writes(case.placed):
                self._by_write[write].append(case)
        # What a change would do to a form that is not understood cannot be known, so its definitions stay.
        strangers = set(cases).difference(self.cases)
        self._frozen = {
            (write, axis) for case in strangers for write in self._writes(case.placed) for axis in Axis
        }
        # The class of all that the model does not know must not take the figures of a few of them.
        self._frozen |= {
            (write, axis)
            for write in self._by_write
            if self._draft.original(write).latency == PLACEHOLDER_LATENCY
            for axis in Axis
        }
        self.obstacles |= {
            (case.evidence.form.form, axis): Obstacle.SOURCE for case in strangers for axis in Axis
        }
        self._known: dict[tuple[object, Axis], dict[tuple[Any, ...], float]] = defaultdict(dict)
        """The values that opcodes have been split off with and their figures, by the writes that they had."""
        runnable = opcodes.runnable(model)
        self._twins = opcodes.twins(model, runnable, self._by_opcode)
        known = {*self._by_opcode, *(twin for some in self._twins.values() for twin in some)}
        self.unmeasured = opcodes.unmeasured(model, runnable, known)
        self._unmeasured_users = Counter(
            write
            for opcode in self.unmeasured
            for write in self._writes(Placed(opcode, self._schedule.slots(opcode, lambda _: False)))
        )

    def plan(self) -> Draft:
        """Where a mended definition harms a form that cannot be split off, it starts again without that."""
        while True:
            self._draft = draft = Draft(self._schedule, self._layout)
            places = {
                write: self._schedule.records.place(self._schedule.definitions[write].record)
                for write in self._by_write
            }
            for write in sorted(places, key=lambda write: (places[write], write)):
                for axis in Axis:
                    if (write, axis) not in self._frozen and self._layout.can_mend(write):
                        self._mend(write, axis)
            for opcode, cases in self._by_opcode.items():
                if any(case.is_chosen for case in cases):
                    self._split(opcode, cases)
            harmful = {
                (leader, cause)
                for axis in Axis
                for case in self.cases
                if case.evidence.is_worse(axis, draft.figure(case.placed, axis))
                for write in self._writes(case.placed)
                # With no resources, the µops decide the throughput.
                for cause in ({axis, Axis.UOPS} if not draft.cost(write).uses else {axis})
                for leader in self._leaders(write, cause)
                if (leader, cause) in draft.mended
            }
            if not harmful:
                return draft
            self._frozen |= harmful

    def _is_understood(self, case: Case) -> bool:
        """Whether the definitions, as they are read here, give what llvm-tblgen generated from them."""
        leaves = [leaf for slot in case.placed.slots for leaf in slot.leaves]
        return (
            bool(leaves)
            and all(leaf in self._schedule.definitions for leaf in leaves)
            and all(self._draft.figure(case.placed, axis) == case.evidence.original(axis) for axis in Axis)
        )

    def _writes(self, placed: Placed) -> list[str]:
        definitions = self._schedule.definitions
        leaves = [leaf for slot in placed.slots for leaf in slot.leaves if leaf in definitions]
        return list(dict.fromkeys([*leaves, *filter(None, (definitions[leaf].alias_of for leaf in leaves))]))

    def _writes_of(self, slot: Slot) -> list[str]:
        return self._writes(Placed("", (slot,)))

    def _slowest(self, case: Case) -> int:
        """The write that its latency is of. In a tie it is the first, such as a gather's result."""
        slots = (in_sequence(list(map(self._draft.original, slot.leaves))) for slot in case.placed.slots)
        latencies = [cost.latency for cost in slots]
        return latencies.index(max(latencies))

    def _leaders(self, write: str, axis: Axis) -> Iterator[str]:
        yield write
        for leader in self._layout.follows.get((write, axis), ()):
            yield from self._leaders(leader, axis)

    def _mend(self, write: str, axis: Axis) -> None:
        draft, users = self._draft, self._by_write[write]
        cost = draft.cost(write)
        proposals = Counter(
            proposal
            for case in users
            if case.is_chosen and case.evidence.needs_mending(axis, draft.figure(case.placed, axis))
            if axis is not Axis.LATENCY or write in self._writes_of(case.placed.slots[self._slowest(case)])
            if (proposal := self._proposal(cost, case, axis, is_shared=True)) is not None
        )
        if axis is Axis.THROUGHPUT:
            # Each was fitted to one user, whose ports may not be known.
            ported = [case.evidence for case in users if case.evidence.form.ports is not None]
            for uses in list(proposals):
                if 2 * sum(self._fitter.contradicts(cost.uses, uses, x) for x in ported) > len(ported):
                    del proposals[uses]
        candidates = [value for value, _ in proposals.most_common(_PROPOSALS_TRIED)]
        if candidates and not self._is_well_measured(write, axis):
            candidates = []
        # The load's half of a pair may need its own value back when the other half has changed.
        current, original = part(cost, axis), part(draft.original(write), axis)
        if not candidates and current == original:
            return
        witnesses = sum(axis in case.evidence.wanted for case in users)
        scores = {}
        for value in dict.fromkeys([current, original, *candidates]):
            draft.mend(write, axis, value)
            figures = [(case.evidence, draft.figure(case.placed, axis)) for case in users]
            support = sum(evidence.supports(axis, figure) for evidence, figure in figures)
            near = sum(
                x.is_approached(axis, figure) and not x.supports(axis, figure) for x, figure in figures
            )
            is_allowed = 2 * (support + near) > witnesses and self._style.suits(write, draft.cost(write))
            if is_allowed or value in (current, original):
                worse = sum(evidence.is_worse(axis, figure) for evidence, figure in figures)
                scores[value] = support - worse, near
        draft.mend(write, axis, max(scores, key=scores.__getitem__))

    def _proposal(self, cost: Cost, case: Case, axis: Axis, is_shared: bool = False) -> Any:
        """What a form would have in one of its writes, or None. `is_shared` if others are to have it too."""
        if axis is Axis.THROUGHPUT:
            total = side_by_side(self._draft.slot_costs(case.placed))
            others = merged(total.uses, cost.uses)
            return self._fitter.fit(cost.uses, others, total.uops, case.evidence, is_shared)
        value = part(cost, axis) + int(case.evidence.wanted[axis] - self._draft.figure(case.placed, axis))
        # A write with no resources, such as the high half of a product, only gives an output its latency.
        return value if value >= 0 and (axis is Axis.LATENCY or cost.uses or cost.uops) else None

    def _is_well_measured(self, write: str, axis: Axis) -> bool:
        users = self._by_write[write]
        is_contested = any(
            case.evidence.supports(axis, self._draft.figure(case.placed, axis)) for case in users
        )
        least = _LEAST_IF_CONTESTED if is_contested else _LEAST_MEASURED_SHARE
        measured = len({case.placed.opcode for case in users})
        return measured >= least * (measured + self._unmeasured_users[write])

    def _split(self, opcode: str, cases: Sequence[Case]) -> None:
        splits = self._draft.splits
        for axis in Axis:
            best, best_score = splits.get(opcode, {}), self._score(cases, axis)
            figures = [self._draft.figure(case.placed, axis) for case in cases]
            for case, figure in zip(cases, figures, strict=True):
                options: list[list[Cost] | None] = []
                if case.is_chosen and case.evidence.needs_mending(axis, figure):
                    options = [*self._kin_costs(case, axis)] or [self._fitted(case, axis)]
                if case.evidence.is_worse(axis, figure):
                    originals = (list(map(self._draft.original, slot.leaves)) for slot in case.placed.slots)
                    options.append(
                        self._with(case, axis, [part(in_sequence(one), axis) for one in originals])
                    )
                for costs in options:
                    is_ported = axis is Axis.THROUGHPUT and case.evidence.form.ports
                    misfit = Obstacle.PORTS if is_ported else Obstacle.FRACTION
                    changes = self._changes(case.placed, costs) if costs else misfit
                    obstacle = changes if isinstance(changes, Obstacle) else Obstacle.RIVALS
                    is_outvoted = any(x.evidence.supports(axis, figure) for x in cases)
                    self.obstacles[case.evidence.form.form, axis] = (
                        Obstacle.RIVALS if is_outvoted else obstacle
                    )
                    if costs and not isinstance(changes, Obstacle):
                        splits[opcode] = best | changes
                        if (score := self._score(cases, axis)) > best_score:
                            best, best_score = splits[opcode], score
                            parts = tuple(part(cost, axis) for cost in costs)
                            self._known[case.placed.slots, axis][parts] = self._draft.figure(
                                case.placed, axis
                            )
                        splits[opcode] = best
        if split := splits.pop(opcode, None):
            splits |= dict.fromkeys([opcode, *self._twins.get(opcode, ())], split)

    def _score(self, cases: Sequence[Case], axis: Axis) -> tuple[int, int, int, int]:
        """The fewest made worse, then the most that it suits, that it agrees with, and that it comes near."""
        worse = sum(
            x.evidence.is_worse(one, self._draft.figure(x.placed, one)) for x in cases for one in Axis
        )
        figures = [(case.evidence, self._draft.figure(case.placed, axis)) for case in cases]
        suited = sum(evidence.supports(axis, figure) for evidence, figure in figures)
        return (
            -worse,
            suited,
            -sum(evidence.needs_mending(axis, figure) for evidence, figure in figures),
            sum(x.is_approached(axis, figure) and not x.supports(axis, figure) for x, figure in figures),
        )

    def _fitted(self, case: Case, axis: Axis) -> list[Cost] | None:
        """The costs of a form's writes, changed to give its figure."""
        costs = self._draft.slot_costs(case.placed)
        if axis is Axis.LATENCY:
            slowest = costs[self._slowest(case)]
            total = side_by_side(costs).latency
            latency = self._proposal(slowest._replace(latency=total), case, axis)
            if latency is None:
                return None
            return [x._replace(latency=latency if x is slowest else min(x.latency, latency)) for x in costs]
        for at in sorted(range(len(costs)), key=lambda at: -self._weight(costs[at])):
            if (value := self._proposal(costs[at], case, axis)) is not None:
                return [*costs[:at], with_part(costs[at], axis, value), *costs[at + 1 :]]
        return None

    def _weight(self, cost: Cost) -> float:
        return sum(map(self._schedule.resources.pressure, cost.uses))

    def _kin_costs(self, case: Case, axis: Axis) -> list[list[Cost]]:
        """Those of others from its class that suit it, so that noise in a last digit makes no new class."""
        known = self._known[case.placed.slots, axis].items()
        found = [
            self._with(case, axis, parts)
            for parts, figure in known
            if case.evidence.supports(axis, figure) and figure != self._draft.figure(case.placed, axis)
        ]
        old = side_by_side(self._draft.slot_costs(case.placed)).uses
        return [x for x in found if not self._fitter.contradicts(old, side_by_side(x).uses, case.evidence)]

    def _with(self, case: Case, axis: Axis, parts: Sequence[Any]) -> list[Cost]:
        pairs = zip(self._draft.slot_costs(case.placed), parts, strict=True)
        return [with_part(cost, axis, value) for cost, value in pairs]

    def _changes(self, placed: Placed, costs: Sequence[Cost]) -> Split | Obstacle:
        rows = enumerate(zip(placed.slots, costs, self._draft.slot_costs(placed), strict=True))
        changes = {(at, slot): new for at, (slot, new, old) in rows if new != old}
        obstacles = (self._layout.obstacle_to_split(placed.opcode, slot) for _, slot in changes)
        return next(filter(None, obstacles), changes)
