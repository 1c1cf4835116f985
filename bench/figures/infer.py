"""From a form's plan and its timings to its figures. It is a pure function, so recordings can test it."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from opbench.bench.engine.program import Doubt, Timing, doubt_text
from opbench.bench.figures import latency
from opbench.bench.figures.experiments import Experiment
from opbench.bench.figures.latency import DIFFERENT, Found, Pair
from opbench.bench.figures.plan import Case, Plan, delay_by, fastest, gap, throughput_of
from opbench.bench.figures.timings import Timings
from opbench.results.records.run import Example, FormResult, Gap, Latency, LatencyKind, Status, Throughput
from opbench.snippets.compiled import CaseOutline
from opbench.snippets.form_code import FormCode
from opbench.snippets.listing import listing
from opbench.snippets.snippet import Strategy
from opbench.targets.figure_names import in_full_scheduler, name_of
from opbench.targets.target import Dialect

FALSE_DEPENDENCY = "false dependency"
ZERO_IDIOM = "zero idiom"
BREAKING_IDIOM = "dependency-breaking idiom"
ELIMINATED_MOVE = "eliminated move"
UNSEARCHED = Gap("variants", Doubt.NEIGHBOUR.value)
"""Its variants could not be looked for, so that there are none says nothing."""

_FAR_CYCLES = 300
"""No trip to main memory, a kernel or a hypervisor is faster."""
_CLEARLY = 1.3
"""A variant that stands out by less than this many times its limit may be missed by the next sweep."""
_OUT_OF_REACH = 3
"""No neighbour makes a block this many times slower than it is."""


class Inferred(NamedTuple):
    result: FormResult
    is_disturbed: bool = False
    """A neighbour kept some figure from being stable, or from being looked for."""


def infer(
    code: FormCode, plan: Plan | None, timings: Timings, dialect: Dialect, is_counted: bool = False
) -> Inferred:
    """`is_counted` says that the clock was a cycle counter."""
    identity = code.identity
    blank = FormResult(
        form=code.name, status=Status.FAILED, extension=identity.extension, llvm_opcode=identity.llvm_opcode
    )
    if not plan:
        status = Status.SKIPPED if identity.skipped else Status.FAILED
        return Inferred(replace(blank, status=status, reason=identity.skipped or identity.failed))
    form = _Form(code, plan, timings, dialect, is_counted)
    usual, *_ = [form.add_case(case) for case in plan.cases]
    if not form.throughputs:
        return Inferred(replace(blank, reason=form.gaps[0].reason))
    if no_latency := plan.experiments.outline.no_latency:
        form.gaps.append(Gap("latency", no_latency))
    if usual:
        form.add_variants(*usual)
    result = replace(
        blank,
        status=Status.MEASURED,
        example=Example(identity.text, identity.example.hex()),
        latency=tuple(form.latencies),
        throughput=tuple(form.throughputs),
        gaps=(*form.gaps, *[UNSEARCHED] * form.is_unsearched),
        traits=tuple(form.traits),
    )
    return Inferred(result, form.is_disturbed or form.is_unsearched)


class _Form:
    """The figures so far."""

    def __init__(
        self, code: FormCode, plan: Plan, timings: Timings, dialect: Dialect, is_counted: bool
    ) -> None:
        self._code, self._plan, self._timings = code, plan, timings
        self._dialect, self._is_counted, self._outline = dialect, is_counted, plan.experiments.outline
        self.latencies, self.throughputs = list[Latency](), list[Throughput]()
        self.gaps, self.traits = list[Gap](), list[str]()
        self.is_disturbed = self.is_unsearched = False

    def add_case(
        self, case: Case, doubt: Doubt | None = None
    ) -> tuple[float, list[tuple[Pair, Found]]] | None:
        """Its throughput and its latencies. A figure that cannot be had costs only itself."""
        timings, outline = self._timings, case.outline
        if not (loop := fastest(case, timings)):
            failed = (
                case.loops
                if isinstance(case.loops, str)
                else next(x for x in case.loops if not timings.of(x))
            )
            needs_alignment = outline.is_misaligned and not isinstance(failed, str)
            reason = timings.why_not(failed) + ": it needs aligned data" * needs_alignment
            self.gaps.append(Gap(name_of(None, outline.variant), reason))
            return None
        self._add_throughput(case, loop, doubt)
        throughput, latencies = throughput_of(case, timings), []
        for pair in case.pairs:
            if not (found := latency.latency_of(pair, timings, throughput)):
                self.gaps.append(Gap(name_of(pair.key[1:], outline.variant), timings.why_not(pair.chains[0])))
                continue
            latencies.append((pair, found))
            self._add_latency(
                pair,
                found._replace(doubt=found.doubt or doubt) if doubt else found,
                outline.variant,
                outline.note,
            )
            if full := latency.in_full_scheduler(pair, timings):
                variant = Found(full, found.kind, full.doubt or found.doubt or doubt)
                self._add_variant(
                    pair, variant, full.cycles - found.cycles, in_full_scheduler(outline.variant)
                )
        return throughput, latencies

    def add_variants(self, throughput: float, latencies: Sequence[tuple[Pair, Found]]) -> None:
        plan, timings = self._plan, self._timings
        moves = (x for pair, x in latencies if pair.outline.is_move and x.kind is not LatencyKind.INDEPENDENT)
        if any(not x.doubt and x.cycles < DIFFERENT for x in moves):
            self.traits.append(ELIMINATED_MOVE)
        if (pair := plan.same_register) and (case := plan.experiments.case(pair.key.case)):
            self._add_same_register(pair, case, throughput, latencies)
        for pair in plan.overwrites:
            self._add_false_dependency(pair, throughput)
        self.is_unsearched |= any((x := timings.of(y)) and x.doubt is Doubt.NEIGHBOUR for y in plan.screens)
        for other in plan.immediates:
            self._add_immediate(other, throughput, latencies)

    def _add_same_register(
        self, pair: Pair, case: CaseOutline, throughput: float, latencies: Sequence[tuple[Pair, Found]]
    ) -> None:
        usual = [
            y
            for x, y in latencies
            if x.key.source in case.shared and x.key.destination == pair.key.destination
        ]
        # One register in every place may well divide by zero, and then says nothing.
        if not usual or not (found := latency.latency_of(pair, self._timings, throughput)):
            return
        slowest = max(usual, key=lambda x: x.cycles)
        found = found._replace(doubt=found.doubt or slowest.doubt)
        is_sure = self._add_variant(pair, found, abs(found.cycles - slowest.cycles), case.variant)
        if is_sure and found.kind is LatencyKind.INDEPENDENT:
            plain = self._timings.of(pair.chains[0])
            is_own = pair.key.destination in case.shared and not case.has_other_inputs
            is_zero = is_own and plain and plain.result and not any(plain.result)
            self.traits.append(ZERO_IDIOM if is_zero else BREAKING_IDIOM)

    def _add_false_dependency(self, pair: Pair, throughput: float) -> None:
        """One that is no slower than the throughput holds nothing up."""
        if not (found := latency.latency_of(pair, self._timings, throughput)):
            return
        is_proven = found.kind is not LatencyKind.INDEPENDENT and self._timings.links(pair.slowed)
        delay = DIFFERENT + delay_by(pair, self._timings, throughput) if is_proven else 0
        if self._add_variant(pair, found, delay, FALSE_DEPENDENCY):
            self.traits.append(f"{FALSE_DEPENDENCY} on {pair.key.source}")

    def _add_immediate(self, case: Case, throughput: float, latencies: Sequence[tuple[Pair, Found]]) -> None:
        timings = self._timings
        if not (loop := fastest(case, timings)):
            return
        own = throughput_of(case, timings)
        gaps = [gap(own, throughput)]
        # A chain through memory has speeds of its own, whatever the immediate.
        usual = {} if loop.code.has_stores else {pair.key[1:]: found for pair, found in latencies}
        for pair in case.pairs:
            found, plain = latency.latency_of(pair, timings, own), usual.get(pair.key[1:])
            if (
                found
                and plain
                and all(not x.doubt and x.kind is not LatencyKind.AT_MOST for x in (found, plain))
            ):
                gaps.append(abs(found.cycles - plain.cycles) / DIFFERENT)
        if max(gaps) > 1:
            self.add_case(case, None if max(gaps) > _CLEARLY else Doubt.UNCLEAR)

    def _add_variant(self, pair: Pair, found: Found, cycles: float, variant: str | None) -> bool:
        """If it stands out by so many cycles. Returns whether that is beyond doubt."""
        if found.doubt is Doubt.NEIGHBOUR:
            self.is_unsearched = True
        elif cycles >= DIFFERENT:
            doubt = found.doubt or (Doubt.UNCLEAR if cycles < _CLEARLY * DIFFERENT else None)
            self._add_latency(pair, found._replace(doubt=doubt), variant)
            return not doubt
        return False

    def _add_latency(self, pair: Pair, found: Found, variant: str | None, note: str | None = None) -> None:
        link, kind, doubt = found
        chain, timing, is_timed = link.chain, link.timing, kind is not LatencyKind.INDEPENDENT
        if self._outline.leaves_core or (chain.about.transfers and link.cycles > _FAR_CYCLES):
            doubt = Doubt.MAIN_MEMORY
        self.is_disturbed |= doubt is Doubt.NEIGHBOUR
        also = tuple([round(max(x - link.helpers, 0), 2) for x in timing.also]) if is_timed else ()
        assert chain.setup.bursts
        few, many = chain.setup.bursts
        remark = f"timed as bursts of {few} and {many} of these, each after a fence"
        if link.helpers:
            least = "" if link.is_exact else "at least "
            remark += f"; helpers take {least}{link.helpers:.3g} of an instance's cycles"
        ends = pair.key.source, pair.key.destination
        figure = Latency(
            source=ends[0],
            destination=ends[1],
            variant=variant,
            kind=kind,
            cycles=round(found.cycles, 2) if is_timed else None,
            spread=round(timing.spread, 3) if is_timed else 0.0,
            stable=not doubt,
            samples=timing.samples,
            also=also,
            note=_note(doubt, also, note) if doubt else note,
            snippet=self._listing(name_of(ends, variant), chain, remark),
        )
        self.latencies.append(figure)

    def _add_throughput(self, case: Case, loop: Experiment, doubt: Doubt | None) -> None:
        outline, code, timing = self._outline, loop.code, self._timings.of(loop)
        assert timing
        rivals = filter(None, map(self._timings.of, case.loops))
        if any(_may_be_faster(rival, timing) for rival in rivals):
            doubt = Doubt.NEIGHBOUR
        doubt = Doubt.MAIN_MEMORY if outline.leaves_core else doubt or timing.doubt
        self.is_disturbed |= doubt is Doubt.NEIGHBOUR
        is_trapped, notes = outline.traps and timing.cycles > _FAR_CYCLES, [case.outline.note]
        if is_trapped:
            notes.insert(0, "slow enough to have been trapped by a hypervisor or the kernel")
        elif outline.traps and self._is_counted:
            notes.insert(
                0, "may be trapped, and the counter leaves out the time in a hypervisor or the kernel"
            )
        if case.likewise:
            notes.append(f"likewise with {', '.join(map(str, case.likewise))}")
        also = tuple([round(max(cycles, 0), 3) for cycles in timing.also])
        figure = Throughput(
            variant=case.outline.variant,
            cycles=round(max(timing.cycles, 0), 3),
            spread=round(timing.spread, 3),
            stable=not doubt,
            samples=timing.samples,
            also=also,
            note=_note(doubt, also, *notes),
            breaker=code.strategy is Strategy.BROKEN or code.instructions > code.instances + outline.walkers,
            trapped=is_trapped or (outline.traps and self._is_counted),
            snippet=self._listing(name_of(None, case.outline.variant), loop),
        )
        self.throughputs.append(figure)

    def _listing(self, figure: str, experiment: Experiment, remark: str = "") -> str:
        assert experiment.piece
        body = self._code.listing(experiment.piece)
        return listing(self._dialect, f"{self._code.name}: {figure}", experiment.code.strategy, body, remark)


def _may_be_faster(rival: Timing, best: Timing) -> bool:
    return rival.doubt is Doubt.NEIGHBOUR and rival.cycles < _OUT_OF_REACH * best.cycles


def _note(doubt: Doubt | None, speeds: tuple[float, ...], *more: str | None) -> str | None:
    return "; ".join(filter(None, (doubt_text(doubt, speeds), *more))) or None
