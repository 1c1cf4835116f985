"""Reads the tables that llvm-tblgen generates for LLVM's build, as llvm-mca and the compiler read them."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from opbench.results.analysis.predictions import Prediction
from opbench.targets.errors import OpbenchError

_INVALID_UOPS, _VARIANT_UOPS = 8191, 8190
_OPCODE = re.compile(
    r"^ *\{ \d+,\t\d+,\t\d+,\t\d+,\t(\d+),\t(.*) \}, *// (?:Inst #\d+ = )?(\w+)$", re.MULTILINE
)
_CLASS = re.compile(r"\{DBGFIELD\(.*\) *(\d+),(?: \w+,){3}" + r" *(\d+)," * 5 + r" *(\d+)\}")
_LAYOUTS = ((0, 1, 2, 3, 4, 5), (1, 4, 2, 5, 0, 3))
"""Where a row has the index and count of its uses, latencies and advances: up to LLVM 22, and later."""
_RESOLVER = re.compile(
    r"^unsigned resolveVariantSchedClassImpl\([^;{]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL
)
_RESOLVER_STEP = re.compile(r"case (\d+):|CPUID == \d+\) \{ // (\w+)|return (\d+); // (.*)")


class Opcode(NamedTuple):
    sched_class: int
    loads: bool
    stores: bool
    side_effects: bool


def reciprocal_throughput(pressures: Iterable[float], uops: int, issue_width: int) -> float:
    """As llvm-mca prints it. `pressures` has each resource's cycles over its number of units."""
    return math.floor((max(pressures, default=0) or uops / issue_width) * 100 + 0.5) / 100


class Tables:
    """Those of one model, from the output of -gen-instr-info and -gen-subtarget."""

    def __init__(self, instructions: str, subtarget: str, model: str) -> None:
        self.opcodes = {
            name: Opcode(int(number), "::MayLoad)" in flags, "::MayStore)" in flags, "::Unmodeled" in flags)
            for number, flags, name in _OPCODE.findall(instructions)
        }
        if not self.opcodes:
            raise _unreadable("the opcodes")
        self._issue_width = int(_body(subtarget, f"MCSchedModel {model}").partition(",")[0])
        self._units = list(map(int, re.findall(r'", *(\d+),', _body(subtarget, f"{model}ProcResources[]"))))
        rows = [tuple(map(int, row)) for row in _CLASS.findall(_body(subtarget, f"{model}SchedClasses[]"))]
        if len(rows) <= max(opcode.sched_class for opcode in self.opcodes.values()):
            raise _unreadable("the scheduling classes")
        self._uses, self._latencies, self._advances = (
            [
                tuple(map(int, row.split(",")))
                for row in re.findall(r"\{(.*)\}", _body(subtarget, f"{name}Table[]"))
            ]
            for name in ("WriteProcRes", "WriteLatency", "ReadAdvance")
        )
        self._classes = _in_order(rows, [len(self._uses), len(self._latencies), len(self._advances)])
        self._variants = _variants(subtarget, model)

    def predict(self, name: str, chosen: Collection[str]) -> Prediction | None:
        """None if the model does not cover it. Of a class with variants, the one with the `chosen` writes."""
        opcode = self.opcodes[name]
        number = opcode.sched_class
        while self._classes[number][0] == _VARIANT_UOPS and number in self._variants:
            # The last one is the default, and the first of equals is what `max` takes.
            number, _ = max(reversed(self._variants[number]), key=lambda one: _named(one[1], chosen))
        uops, use, uses, latency, latencies, advance, advances = self._classes[number]
        if uops in (_INVALID_UOPS, _VARIANT_UOPS):
            return None
        # A negative ReadAdvance is a delay in forwarding, which llvm-mca counts into the latency.
        delays = (-cycles for _, write, cycles in self._advances[advance : advance + advances] if not write)
        pressures = (row[1] / self._units[row[0]] for row in self._uses[use : use + uses])
        return Prediction(
            latency=max((row[0] for row in self._latencies[latency : latency + latencies]), default=0)
            + max([0, *delays]),
            throughput=reciprocal_throughput(pressures, uops, self._issue_width),
            uops=uops,
            loads=opcode.loads,
            stores=opcode.stores,
            side_effects=opcode.side_effects,
        )


def _in_order(rows: Sequence[tuple[int, ...]], lengths: Sequence[int]) -> list[tuple[int, ...]]:
    """Nothing in the output names the layout, but in only one does every row point into the tables."""
    found = []
    for layout in _LAYOUTS:
        ordered = [(uops, *(rest[at] for at in layout)) for uops, *rest in rows]
        spans = (span for row in ordered for span in zip(row[1::2], row[2::2], lengths, strict=True))
        if all(start + count <= length and (count or not start) for start, count, length in spans):
            found.append(ordered)
    if len(found) != 1:
        raise _unreadable("the layout of a scheduling class")
    return found[0]


def _named(title: str, writes: Collection[str]) -> int:
    """How much of a class's title, which joins the names of its writes and reads, these writes make up."""
    joined = "_" + re.sub(r"[()]", "", title) + "_"
    return sum(len(write) for write in writes if f"_{write}_" in joined)


def _body(text: str, name: str) -> str:
    _, found, rest = text.partition(f"{name} = {{\n")
    if not found:
        raise _unreadable(name)
    return rest[: rest.find("\n};")]


def _variants(subtarget: str, model: str) -> dict[int, list[tuple[int, str]]]:
    """For each class with variants, the number and title of those that it may turn into."""
    resolver = _RESOLVER.search(subtarget)
    variants: dict[int, list[tuple[int, str]]] = {}
    number, is_ours = 0, False
    for case, owner, variant, title in _RESOLVER_STEP.findall(resolver[1] if resolver else ""):
        if case:
            number, is_ours = int(case), True
        elif owner:
            is_ours = owner == model
        elif is_ours:
            variants.setdefault(number, []).append((int(variant), title))
    return variants


def _unreadable(what: str) -> OpbenchError:
    return OpbenchError(
        f"cannot find {what} in the output of this version of llvm-tblgen; 19 to 23 are known"
    )
