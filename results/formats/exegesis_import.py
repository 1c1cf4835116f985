"""Reads the YAML that llvm-exegesis writes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Annotated, Any

import yaml
from msgspec import Meta, Struct

from opbench.results.analysis.unpaired import ANY
from opbench.results.formats.imported import Imported, number
from opbench.results.records.checked import checked
from opbench.results.records.run import (
    Example,
    FormResult,
    Host,
    Latency,
    LatencyKind,
    Name,
    Origin,
    Run,
    Status,
    Throughput,
)
from opbench.targets import llvm_conditions, registry
from opbench.targets.errors import InputError
from opbench.targets.llvm_cpus import core_of
from opbench.targets.model import Form
from opbench.targets.registers import Register
from opbench.targets.target import Target

# The key of the measurement that each mode is about.
_MEASUREMENTS = {"latency": "latency", "inverse_throughput": "inverse_throughput", "uops": "NumMicroOps"}
_DEEPEST = 20
_MOST_EVENTS = 200_000
"""In one benchmark."""


class _Key(Struct):
    instructions: Annotated[list[Name], Meta(min_length=1)]


class _Measurement(Struct):
    key: str = ""
    value: str = ""


class _Benchmark(Struct):
    mode: Name
    key: _Key
    cpu_name: Name
    llvm_triple: Name
    measurements: list[_Measurement]
    error: str = ""
    assembled_snippet: str = ""

    @property
    def opcodes(self) -> list[str]:
        return [line.strip().partition(" ")[0] for line in self.key.instructions]


@dataclass(frozen=True, slots=True)
class _Entry:
    mode: str
    opcode: str
    example: Example | None
    value: float | None
    is_bound: bool
    error: str | None


def read(text: str, place: str) -> Imported:
    documents = list(_documents(text, place))
    if not documents:
        raise InputError(f"{place}: holds no benchmark")
    where, first = documents[0]
    cpu = first.cpu_name
    try:
        target = registry.load(first.llvm_triple.partition("-")[0])
    except InputError as error:
        raise InputError(f"{where}: llvm_triple: {error}") from error
    entries: dict[Form, list[_Entry]] = defaultdict(list)
    unmatched = []
    for where, benchmark in documents:
        if benchmark.cpu_name != cpu:
            raise InputError(f"{where}: cpu_name: expected {cpu!r} as before, since a run is of one CPU")
        form, example = _form(target, benchmark, where)
        entry = _entry(benchmark, example, where)
        if form:
            entries[form].append(entry)
        else:
            unmatched.append(entry.opcode)
    forms = tuple(_result(form, some) for form, some in entries.items())
    if not any(form.status is Status.MEASURED for form in forms):
        raise InputError(
            f"{place}: none of its {len(documents)} benchmarks has a measurement of a known form"
        )
    host = Host(target=target.name, cpu=cpu, core=core_of(cpu), clock="counter", details={"llvm_cpu": cpu})
    run = Run(host=host, forms=forms, label=f"llvm-exegesis {cpu}", origin=Origin.REFERENCE)
    return Imported(run, tuple(unmatched))


def _documents(text: str, place: str) -> Iterator[tuple[str, _Benchmark]]:
    """Each benchmark, after what to call its place in a message."""
    # The base loader builds only texts, lists and mappings, whatever the tags say. It also keeps
    # a snippet such as 4801E3 from being read as a number.
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        starts = _check_events(yaml.parse(text, loader), place)
        for line, document in zip(starts, yaml.load_all(text, loader), strict=True):
            if document:
                where = f"{place}: the benchmark at line {line}"
                yield where, checked(document, _Benchmark, where)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{place}: line {line}: the YAML is damaged or cut off ({error.problem})") from error
    except yaml.YAMLError as error:
        raise InputError(f"{place}: not valid YAML: {' '.join(str(error).split())}") from error


def _check_events(events: Iterator[Any], place: str) -> list[int]:
    """The line that each document starts at. Refuses what would exhaust the stack or the memory."""
    starts, depth, closed, opened = [], 0, [], False
    count = 0
    for event in events:
        count = 0 if isinstance(event, yaml.DocumentStartEvent) else count + 1
        line = event.start_mark.line + 1
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST or count > _MOST_EVENTS or isinstance(event, yaml.AliasEvent):
            raise InputError(
                f"{place}: line {line}: llvm-exegesis writes no aliases, and nothing so deep or long"
            )
        if isinstance(event, yaml.DocumentStartEvent):
            starts.append(line)
            opened = bool(event.explicit)
        elif isinstance(event, yaml.DocumentEndEvent):
            closed.append(event.explicit)
    if closed and not closed[-1] and (any(closed) or opened):
        raise InputError(
            f"{place}: line {starts[-1]}: the last benchmark lacks its `...`; the file is cut off"
        )
    return starts


def _form(target: Target, benchmark: _Benchmark, where: str) -> tuple[Form | None, Example | None]:
    """One opcode may stand for several forms and changes between LLVM versions, so the bytes decide."""
    try:
        code = bytes.fromhex(benchmark.assembled_snippet)
    except ValueError:
        raise InputError(f"{where}: assembled_snippet: expected bytes in hex") from None
    decoded: list[tuple[Form, Example]] = []
    while found := target.decode(code[:16]) if code else None:
        example = Example(target.spell(found.instruction), code[: found.size].hex())
        decoded.append((found.instruction.form, example))
        code = code[found.size :]
    named = _named(target, benchmark.key.instructions[0])
    counts = Counter(decoded)
    # The code that sets registers comes first, and then the snippet is repeated.
    repeated = [one for one in decoded if counts[one] > 1 or len(decoded) == 1]
    for candidates in (
        [one for one in repeated if one[0] in named],
        [one for one in decoded if one[0] in named],
    ):
        if candidates:
            return candidates[-1]
    if len(named) == 1:
        return named[0], None
    return repeated[-1] if repeated and len(set(benchmark.opcodes)) == 1 else (None, None)


def _named(target: Target, instruction: str) -> Sequence[Form]:
    """The forms that a line such as `SETCCr AL i_0x4` may be of, going by its opcode and operands."""
    opcode, *operands = instruction.split() or [""]
    forms = target.forms_of_llvm_opcode(opcode)
    immediates = [int(digits, 16) for digits in re.findall(r"\bi_0x([\da-fA-F]{1,16})\b", instruction)]
    if mnemonic := llvm_conditions.mnemonic_of(opcode, immediates):
        forms = [form for form in forms if form.mnemonic == mnemonic]
    registers = {target.registers.get(name.lower()) for name in operands}
    return [form for form in forms if _takes(form, registers)] or forms


def _takes(form: Form, registers: set[Register | None]) -> bool:
    choices = (one.registers for one in form.operands if one.explicit and not one.parent)
    return all(some.is_fixed or not registers.isdisjoint(some.registers) for some in choices if some)


def _entry(benchmark: _Benchmark, example: Example | None, where: str) -> _Entry:
    mode, opcodes = benchmark.mode, benchmark.opcodes
    if mode not in _MEASUREMENTS:
        raise InputError(f"{where}: mode: expected one of {', '.join(_MEASUREMENTS)}, found {mode!r:.40}")
    # An instruction that cannot feed itself is chained with another, and only the sum is known.
    is_bound = len(set(opcodes)) > 1
    value = None
    for index, measurement in enumerate(benchmark.measurements):
        if measurement.key == _MEASUREMENTS[mode]:
            value = number(measurement.value, f"{where}: measurements[{index}].value")
            value *= len(opcodes) if is_bound else 1
    error = benchmark.error or None
    return _Entry(mode, opcodes[0], example, None if error else value, is_bound, error)


def _result(form: Form, entries: Sequence[_Entry]) -> FormResult:
    latency, throughput, uops = (_summary(entries, mode) for mode in _MEASUREMENTS)
    measured = latency or throughput or uops
    errors = (entry.error for entry in entries if entry.error)
    return FormResult(
        form=form.name,
        status=Status.MEASURED if measured else Status.FAILED,
        reason=None if measured else next(errors, "llvm-exegesis gave no measurement"),
        extension=form.extension,
        llvm_opcode=entries[0].opcode,
        example=next((entry.example for entry in entries if entry.example), None),
        latency=(
            Latency(
                source=ANY,
                destination=ANY,
                cycles=latency.cycles,
                spread=latency.spread,
                samples=latency.samples,
                kind=LatencyKind.AT_MOST if latency.breaker else LatencyKind.EXACT,
            ),
        )
        if latency
        else (),
        throughput=(throughput,) if throughput else (),
        uops=uops.cycles if uops and not uops.breaker else None,
    )


def _summary(entries: Sequence[_Entry], mode: str) -> Throughput | None:
    """The median of a mode's values. `breaker` is set if every one includes another instruction."""
    for is_bound in (False, True):
        values = [one.value for one in entries if (one.mode, one.is_bound) == (mode, is_bound)]
        if known := [value for value in values if value is not None]:
            middle = min(known) if is_bound else median_low(known)
            spread = 0.0 if is_bound else median_low(abs(value - middle) for value in known)
            return Throughput(cycles=middle, spread=round(spread, 6), samples=len(known), breaker=is_bound)
    return None
