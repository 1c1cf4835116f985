"""Holds all of a model that is no instruction's own against a run's ports, probes and traits."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from opbench.bench.llvm import idioms
from opbench.bench.llvm.idioms import Idiom
from opbench.bench.llvm.source_model import Placed, SourceModel
from opbench.results.analysis.model_structure import Part, Standing
from opbench.results.analysis.port_names import believed_ports
from opbench.results.analysis.predictions import Answers, Prediction, least_within
from opbench.results.records.run import LatencyKind, Run, Status, burst_latencies
from opbench.results.records.structure import (
    FUSION,
    INTEGER_SCHEDULERS,
    ISSUE_WIDTH,
    MISPREDICT_PENALTY,
    REORDER_BUFFER,
    VECTOR_SCHEDULERS,
    pair_of,
)
from opbench.targets.llvm.backends import Job

LOAD_LATENCY, FUSED_PAIRS = "load latency", "fused pairs"
SCHEDULERS = {Job.ADD: INTEGER_SCHEDULERS, Job.VECTOR_ADD: VECTOR_SCHEDULERS}
MEMORY_QUEUES = {"LoadQueue": "loads in flight", "StoreQueue": "store queue"}
REGISTER_FILES = "integer registers", "vector registers"

_PROBE, _PORTS, _SWEEP = "opbench probe", "opbench ports", "opbench sweep"
_PROBE_ERROR = 0.05
_IN_FLIGHT = "results in flight, which is what llvm-mca counts; a data sheet adds the committed registers"
_MEANINGS = {
    REORDER_BUFFER: "entries that one thread could fill, which may be a few short of a data sheet's",
    MISPREDICT_PENALTY: "a branch on random bits, with the shift that feeds it",
    **dict.fromkeys(SCHEDULERS.values(), "only the entries that take additions"),
    **dict.fromkeys(REGISTER_FILES, _IN_FLIGHT),
}
IDIOM_NAMES = {
    Idiom.ZERO: "zero idioms",
    Idiom.BREAKING: "other dependency-breaking idioms",
    Idiom.MOVE: "eliminated moves",
}


class Structure:
    def __init__(
        self, model: SourceModel, run: Run, placed: Mapping[str, Placed], answers: Answers, threshold: float
    ) -> None:
        self._model, self._schedule, self._backend = model, model.schedule, model.checkout.backend
        self._run, self._placed, self._threshold = run, placed, max(threshold, _PROBE_ERROR)
        self._forms = {form.form: form for form in run.forms if form.status is Status.MEASURED}
        self._predictions = {name: x for name, x in answers.items() if isinstance(x, Prediction)}
        self._probed = {value.name: value for value in run.structure}

    def parts(self) -> dict[str, Part]:
        found = (
            *self._header(),
            *self._queues(),
            *self._register_files(),
            *self._load_latencies(),
            *map(self._pipes, self._backend.jobs),
            self._fusions(),
            *map(self._idioms, Idiom),
        )
        return {part.name: part for part in found}

    def _sized(self, name: str, record: str | None, field: str) -> Part:
        """Against the probe of that name."""
        size = self._schedule.records[record][field] if record else 0
        part = Part(
            name=name,
            standing=Standing.UNCHECKED,
            model=size if size > 0 else None,
            source=self._model.source_of(record) if record else None,
        )
        value = self._probed.get(name)
        if value is None:
            return replace(part, command=_PROBE)
        if not value.stable:
            return replace(part, note="unstable", command=f"{_PROBE} '{name}'")
        if value.value is not None:
            return self._judged(replace(part, measured=value.value, note=_MEANINGS.get(name, "")))
        if value.knee is not None:
            part = replace(part, measured=int(value.knee), bound="≥", note="another limit came first")
            return self._judged(part)
        return replace(part, note=value.note or "")

    def _judged(self, part: Part) -> Part:
        if part.model is None or part.measured is None:
            return replace(part, standing=Standing.NOT_MODELLED)
        gap = part.model - part.measured
        is_near = abs(gap) <= max(self._threshold * part.measured, 0.5)
        if part.bound and (is_near or (gap > 0) == (part.bound == "≥")):
            return replace(part, standing=Standing.UNCHECKED)
        return replace(part, standing=Standing.AGREES if is_near else Standing.DIFFERS)

    def _header(self) -> Iterator[Part]:
        model = self._schedule.model
        width = self._sized(ISSUE_WIDTH, model, "IssueWidth")
        if width.measured is None and self._run.issue_width:
            width = self._judged(replace(width, measured=self._run.issue_width, note="", command=None))
        yield width
        yield self._sized(REORDER_BUFFER, model, "MicroOpBufferSize")
        yield self._sized(MISPREDICT_PENALTY, model, "MispredictPenalty")

    def _queues(self) -> Iterator[Part]:
        resources = self._schedule.resources
        for job, name in SCHEDULERS.items():
            used = self._resources_of(job)
            sizes = {x: resources.records[x]["BufferSize"] for one in used for x in resources.charged(one)}
            buffered = sorted((size, one) for one, size in sizes.items() if size > 1)
            part = self._sized(name, buffered[0][1] if buffered else None, "BufferSize")
            yield part if used else _unmeasured(name, _SWEEP)
        for kind, name in MEMORY_QUEUES.items():
            queues = (x for _, x in self._schedule.own("MemoryQueue") if kind in x["!superclasses"])
            yield self._sized(name, next((x["QueueDescriptor"] for x in queues), None), "BufferSize")

    def _register_files(self) -> Iterator[Part]:
        files = self._schedule.own("RegisterFile")
        for name, wanted in zip(REGISTER_FILES, self._backend.register_classes, strict=True):
            record = next((file for file, x in files if wanted in x["RegClasses"]), None)
            yield self._sized(name, record, "NumPhysRegs")

    def _load_latencies(self) -> Iterator[Part]:
        model = self._schedule.model
        cycles = self._schedule.records[model]["LoadLatency"]
        part = self._load(LOAD_LATENCY, self._backend.jobs[Job.LOAD], cycles, model)
        probed = self._probed.get("L1D latency")
        if part.measured is None and probed and probed.stable and probed.value:
            part = self._judged(replace(part, measured=probed.value, note="", command=None))
        yield part
        for name, record in self._schedule.own("ReadAdvance"):
            if form := self._backend.load_reads.get(record["ReadType"]):
                yield self._load(record["ReadType"], form, record["Cycles"], name)

    def _load(self, name: str, form: str, cycles: int, record: str) -> Part:
        part = replace(
            _unmeasured(name, _SWEEP),
            model=cycles if cycles >= 0 else None,
            source=self._model.source_of(record, name),
        )
        pairs = burst_latencies(self._forms[form]) if form in self._forms else []
        pairs = [x for x in pairs if x.source.endswith(".base") and x.cycles and x.stable and not x.variant]
        if not pairs:
            return part
        pair = pairs[0]
        is_bound = pair.kind is LatencyKind.AT_MOST and cycles >= least_within(pair)
        note = "its chain needs a helper, whose share is not known" * is_bound
        measured = round(pair.cycles or 0)
        return self._judged(replace(part, measured=measured, bound="≤" * is_bound, note=note, command=None))

    def _resources_of(self, job: Job) -> dict[str, float]:
        prediction = self._predictions.get(self._backend.jobs[job])
        return dict(prediction.resources) if prediction else {}

    def _pipes(self, job: Job) -> Part:
        """Those that limit it, since a load or a store has several kinds."""
        name, form = f"pipes for {job}", self._backend.jobs[job]
        units, used = self._schedule.resources.units, self._resources_of(job)
        part = _unmeasured(name, _PORTS)
        if not used:
            return part
        busiest = max(used, key=lambda one: used[one] / len(units[one]))
        part = replace(part, model=len(units[busiest]), source=self._model.source_of(busiest))
        result = self._forms[form]
        if not (ports := believed_ports(result)):
            reason = "its ports contradict its throughput" if result.ports else result.ports_reason
            return replace(part, note=reason, command=None) if reason else part
        limit = max(ports, key=lambda use: use.count * use.cycles / len(use.ports))
        return self._judged(replace(part, measured=len(limit.ports), command=None))

    def _fusions(self) -> Part:
        pairs = {
            " + ".join(pair): value.value < 1.5
            for value in self._run.structure
            if (pair := pair_of(value, FUSION)) and value.stable and value.value
        }
        if not pairs:
            return _unmeasured(FUSED_PAIRS, _PROBE)
        features = [x for x in self._backend.fusions if x in self._model.processor.tuning]
        features = features[:1] if self._backend.has_one_fusion else features
        modelled = {x for x in pairs if any(re.fullmatch(self._backend.fusions[one], x) for one in features)}
        part = _listed(FUSED_PAIRS, pairs, modelled)
        return replace(part, note=f"the CPU's features decide: {', '.join(features) or 'it has none for it'}")

    def _idioms(self, idiom: Idiom) -> Part:
        name, listed = IDIOM_NAMES[idiom], idioms.listed(self._schedule, idiom)
        tried = idioms.shown(self._schedule, self._run, self._placed, idiom)
        modelled = {form for form in tried if self._placed[form].opcode in listed}
        if idiom is Idiom.MOVE:
            free = (form for form, prediction in self._predictions.items() if not prediction.latency)
            modelled.update(filter(tried.get, free))
        if not (modelled or any(tried.values())):
            command = _SWEEP if listed or not tried else None
            return Part(name=name, standing=Standing.UNCHECKED, note="the run shows none", command=command)
        return _listed(name, tried, modelled)


def _unmeasured(name: str, command: str) -> Part:
    return Part(name=name, standing=Standing.UNCHECKED, command=command)


def _listed(name: str, tried: Mapping[str, bool], modelled: set[str]) -> Part:
    measured = {one for one, is_shown in tried.items() if is_shown}
    return Part(
        name=name,
        standing=Standing.AGREES if measured == modelled else Standing.DIFFERS,
        model=len(modelled),
        measured=len(measured),
        only_measured=tuple(one for one in tried if one in measured and one not in modelled),
        only_modelled=tuple(one for one in tried if one in modelled and one not in measured),
    )
