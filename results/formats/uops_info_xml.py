"""uops.info's instructions.xml, read as a stream: it has every core, and is far larger than one needs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO
from xml.parsers import expat

from opbench.results.formats.imported import Imported, number
from opbench.results.formats.uops_info import named, port_uses, run_of
from opbench.results.records.run import FormResult, Latency, LatencyKind, Throughput, figure_name
from opbench.targets.errors import InputError
from opbench.targets.model import Form, Operand
from opbench.targets.x86_64 import uops_info
from opbench.targets.x86_64.uops_info import XmlOperand

MAX_BYTES = 1 << 30
_CHUNK = _LONGEST_INSTRUCTION = 1 << 20
_DEEPEST = 20

_CYCLES = re.compile(r"(min_|max_)?cycles(|_mem|_addr|_addr_index|_addr_VSIB)(_same_reg)?")
_ADDRESS_PARTS = {"_addr": "base", "_addr_index": "index", "_addr_VSIB": "index"}
_VARIANTS = {"min_": "fast values", "max_": "slow values", "_same_reg": "same register"}

_Attributes = Mapping[str, str]


@dataclass(slots=True)
class _Instruction:
    title: str
    where: str
    operands: list[XmlOperand] = field(default_factory=list)
    measurement: _Attributes | None = None
    """That of the chosen core, as are the latencies."""
    latencies: list[_Attributes] = field(default_factory=list)


def is_xml(start: bytes) -> bool:
    """Goes by a file's first bytes, after any byte order mark."""
    return bool(re.match(rb"[\xef\xbb\xbf\xfe\xff\s\0]*<\0?[?!a-zA-Z]", start))


def read(file: IO[bytes], place: str, core: str | None) -> Imported:
    """`core` may be left out if the file has only one."""
    parser = _Parser(place, core)
    forms: dict[str, FormResult] = {}
    unmatched: dict[str, None] = {}
    for instruction in parser.instructions(file):
        if not (match := uops_info.match(instruction.title)):
            unmatched[instruction.title] = None
        elif match.form.name not in forms:  # Two encodings of one operation are one form to us.
            forms[match.form.name] = named(_figures(instruction, match.form), match)
    cores = ", ".join(sorted(parser.cores))[:1000]
    if not cores:
        raise InputError(f"{place}: not uops.info's XML: it has no measurement of an instruction")
    if core is None and len(parser.cores) > 1:
        raise InputError(f"{place}: has several cores; choose one with --core: {cores}")
    if not forms and not unmatched:
        raise InputError(f"{place}: has no core {core!r}; choose one with --core: {cores}")
    if not forms:
        raise InputError(f"{place}: names no instruction as uops.info does, such as 'ADD (R64, R64)'")
    return Imported(run_of(forms.values(), parser.chosen or ""), tuple(unmatched))


class _Parser:
    def __init__(self, place: str, core: str | None) -> None:
        self.chosen = core and uops_info.table_of(core)
        self.cores: set[str] = set()
        """Those that have a measurement, by the file's names."""
        self._place = place
        self._path: list[str] = []
        self._core = ""
        self._is_chosen = False
        self._operand: _Attributes = {}
        self._text = ""
        self._instruction: _Instruction | None = None
        self._finished: list[_Instruction] = []
        self._last_end = 0
        self._expat = expat.ParserCreate()
        self._expat.StartElementHandler = self._start
        self._expat.EndElementHandler = self._end
        self._expat.StartDoctypeDeclHandler = self._doctype

    def instructions(self, file: IO[bytes]) -> Iterator[_Instruction]:
        """Those that were measured on the chosen core."""
        size = 0
        try:
            while chunk := file.read(_CHUNK):
                size += len(chunk)
                if size > MAX_BYTES:
                    raise InputError(f"{self._place}: larger than the limit of {MAX_BYTES >> 20} MiB")
                self._expat.Parse(chunk)
                if size - self._last_end > _LONGEST_INSTRUCTION:
                    raise InputError(
                        f"{self._where()}: not uops.info's XML: a MiB holds no whole instruction"
                    )
                yield from self._finished
                self._finished.clear()
            self._expat.Parse(b"", True)
        except expat.ExpatError as error:
            problem = f"the XML is damaged or cut off ({expat.ErrorString(error.code)})"
            raise InputError(f"{self._place}: line {error.lineno}: {problem}") from error
        except (LookupError, ValueError) as error:  # It declares an encoding that expat cannot read.
            raise InputError(f"{self._where()}: {error}") from error
        yield from self._finished

    def _where(self) -> str:
        return f"{self._place}: line {self._expat.CurrentLineNumber}"

    def _doctype(self, _name: str, system: str | None, _public: str | None, has_subset: bool) -> None:
        if system or has_subset:
            raise InputError(f"{self._where()}: declares entities or a DTD, which uops.info's XML does not")

    def _start(self, tag: str, attributes: _Attributes) -> None:
        parent = self._path[-1] if self._path else None
        self._path.append(tag)
        if len(self._path) > _DEEPEST:
            raise InputError(f"{self._where()}: not uops.info's XML: it is nested too deeply")
        if tag == "instruction":
            self._instruction = _Instruction(attributes.get("string", ""), self._where())
        elif self._instruction is None:
            return
        elif tag == "latency":
            if parent == "measurement" and self._is_chosen:
                self._instruction.latencies.append(attributes)
        elif tag == "architecture":
            self._core = attributes.get("name", "")
        elif tag == "measurement" and parent == "architecture":
            self.cores.add(self._core)
            self.chosen = self.chosen or uops_info.table_of(self._core)
            self._is_chosen = uops_info.table_of(self._core) == self.chosen
            if self._is_chosen:
                self._instruction.measurement = attributes
        elif tag == "operand":
            self._operand, self._text = attributes, ""
            self._expat.CharacterDataHandler = self._characters

    def _characters(self, text: str) -> None:
        self._text += text

    def _end(self, tag: str) -> None:
        self._path.pop()
        if tag == "operand" and self._instruction:
            self._instruction.operands.append(XmlOperand(self._operand, self._text))
            self._expat.CharacterDataHandler = None
        elif tag == "instruction" and self._instruction:
            if self._instruction.measurement is not None:
                self._finished.append(self._instruction)
            self._instruction, self._last_end = None, self._expat.CurrentByteIndex


def _figures(instruction: _Instruction, form: Form) -> FormResult:
    measurement, where = instruction.measurement or {}, instruction.where

    def numbers(*keys: str) -> list[float]:
        return [number(measurement[key], f"{where}: {key}") for key in keys if key in measurement]

    # uops.info's own table has the lower of the two throughputs, and first the µops that retire.
    rates, uops = numbers("TP_unrolled", "TP_loop", "TP"), numbers("uops_retire_slots", "uops")
    ports = port_uses(measurement.get("ports", ""))
    if measurement.get("ports") and not ports:
        raise InputError(
            f"{where}: ports: expected sets such as 1*p01+1*p5, found {measurement['ports']!r:.40}"
        )
    # Where two of uops.info's operands are one of ours, like `rsp` and the base of `[rsp]`, the slower wins.
    pairs: dict[str, Latency] = {}
    for pair in _latencies(instruction, form):
        name = figure_name(pair)
        pairs[name] = max(pairs.get(name, pair), pair, key=lambda one: one.cycles or 0)
    return FormResult(
        form=form.name,
        latency=tuple(pairs.values()),
        throughput=(Throughput(cycles=min(rates)),) if rates else (),
        uops=uops[0] if uops else None,
        ports=ports,
    )


def _latencies(instruction: _Instruction, form: Form) -> Iterator[Latency]:
    ours = uops_info.operands_by_index(form, instruction.operands)
    for element in instruction.latencies:
        start, target = element.get("start_op", ""), element.get("target_op", "")
        if not (start.isdigit() and target.isdigit()):
            raise InputError(f"{instruction.where}: a latency lacks the number start_op or target_op")
        outputs = [one for one in ours.get(target, ()) if one.writes and not one.inert] or ours.get(
            target, []
        )
        inputs = [one for one in ours.get(start, ()) if one.reads] or ours.get(start, [])
        for key, text in element.items():
            if not (parts := _CYCLES.fullmatch(key)):
                continue
            cycles = number(text, f"{instruction.where}: {key}")
            variant = ", ".join(_VARIANTS[part] for part in (parts[1], parts[3]) if part) or None
            kind = LatencyKind.AT_MOST if element.get(f"{key}_is_upper_bound") == "1" else LatencyKind.EXACT
            role = _ADDRESS_PARTS.get(parts[2])
            # An operand that our form lacks keeps uops.info's number.
            for source in [_source(form, one, role) for one in inputs] or [_below(f"operand {start}", role)]:
                for destination in [one.name for one in outputs] or [f"operand {target}"]:
                    yield Latency(source, destination, kind, variant=variant, cycles=cycles)


def _source(form: Form, operand: Operand, role: str | None) -> str:
    parts = (one.name for one in form.operands if role and (one.parent, one.role) == (operand.name, role))
    return next(parts, _below(operand.name, role))


def _below(name: str, role: str | None) -> str:
    return f"{name}.{role}" if role else name
