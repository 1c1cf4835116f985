"""Reads llvm-exegesis's annotations and our own from a snippet's comments."""

import mmap
import re
from collections.abc import Callable, Iterable
from itertools import pairwise

from opbench.snippets.sources.lines import Line
from opbench.snippets.sources.source import MAX_DECLARED_BYTES, Annotations, Region, shortened, size_text
from opbench.targets.errors import InputError
from opbench.targets.registers import FLAGS, GENERAL, PREDICATE, Register
from opbench.targets.user_code import SourceRules
from opbench.targets.values import ZERO, Content, word

TITLE = "OPBENCH-SNIPPET"
SCRATCH = Region(1 << 20, ZERO, (0x6040_0000,))
_MOST_MAPPINGS = 1024
_ADDRESS_LIMIT = 1 << 47
# In lower case only if it is no prose about `opbench-0.1` or `llvm-exegesis-19`.
_ANNOTATION = re.compile(
    r"LLVM-EXEGESIS-(?!\d)|OPBENCH-|(?i:llvm-exegesis-[a-z]|opbench-(set|memory|instances)\b)"
    r"|(?i:(llvm[-_ ]*)?exegesis[-_: ]*(defreg|livein|mem[-_](def|map)|snippet[-_]address|loop[-_]register))"
)


def read_annotations(lines: Iterable[Line], rules: SourceRules) -> Annotations:
    reader = _Reader(rules)
    for line in lines:
        for comment in filter(_ANNOTATION.match, line.comments):
            try:
                reader.read(*comment.split())
            except InputError as error:
                raise line.error(str(error)) from None
    return reader.finish()


class _Reader:
    def __init__(self, rules: SourceRules) -> None:
        self._rules = rules
        self._registers: dict[Register, Content] = {}
        self._segments: dict[str, int] = {}
        self._regions: dict[str, Region] = {}
        self._memory: Content | None = None
        self._address: int | None = None
        self._loop_register: Register | None = None
        self._instances: int | None = None
        self._notes: list[str] = []
        self._kinds: dict[str, tuple[Callable[..., None], str]] = {
            "LLVM-EXEGESIS-DEFREG": (self._define_register, "REGISTER [HEX]"),
            "LLVM-EXEGESIS-LIVEIN": (self._live_in, "REGISTER"),
            "LLVM-EXEGESIS-MEM-DEF": (self._define_memory, "NAME SIZE HEX"),
            "LLVM-EXEGESIS-MEM-MAP": (self._map_memory, "NAME ADDRESS"),
            "LLVM-EXEGESIS-SNIPPET-ADDRESS": (self._place, "HEX"),
            "LLVM-EXEGESIS-LOOP-REGISTER": (self._count_in, "REGISTER"),
            "OPBENCH-INSTANCES": (self._count_instances, "COUNT"),
            "OPBENCH-SET": (self._set, "HEX REGISTER..."),
            "OPBENCH-MEMORY": (self._fill, "HEX"),
        }

    def read(self, name: str, *arguments: str) -> None:
        name = name.upper()
        if name == TITLE:
            return
        if name not in self._kinds:
            raise InputError("unknown annotation")
        method, usage = self._kinds[name]
        most = len(usage.split())
        if len(arguments) < most - usage.count("[") or (len(arguments) > most and "..." not in usage):
            raise InputError(f"expected {name} {usage}")
        method(*arguments)

    def finish(self) -> Annotations:
        return Annotations(
            registers=self._registers,
            segments=self._segments,
            regions=tuple(region for region in self._regions.values() if region.addresses),
            memory=self._memory,
            address=self._address,
            loop_register=self._loop_register,
            instances=self._instances,
            notes=tuple(dict.fromkeys(self._notes)),
        )

    def _register(self, name: str) -> Register:
        if register := self._rules.register(name.lower().removeprefix("%")):
            return register
        raise InputError(f"{shortened(name, 20)} is not a register that can be given a value")

    def _define_register(self, name: str, value: str | None = None) -> None:
        digits = value and _digits(value)
        if name.lower() in self._rules.control_registers:
            self._notes += [f"{name.lower()} keeps its default value"] if digits else []
            return
        if (segment := name.lower().removeprefix("%")) in self._rules.segments:
            if digits and int(digits, 16) >= _ADDRESS_LIMIT - mmap.PAGESIZE:
                raise InputError("no process can have a segment at that address")
            self._segments |= {segment: int(digits, 16)} if digits else {}
            return
        register = self._register(name)
        if digits:
            number, bits = int(digits, 16), -(-register.bits // 8) * 8
            if number >> bits:
                raise InputError(f"the value does not fit in {register.name}")
            # As llvm-exegesis does, although its manual says that every value is sign-extended.
            sign = 0 if register.file in (GENERAL, FLAGS, PREDICATE) else 1 << 4 * len(digits) - 1
            self._registers[register] = word((number ^ sign) - sign, bits)

    def _live_in(self, name: str) -> None:
        if name.lower() not in (*self._rules.control_registers, *self._rules.segments):
            register = self._register(name)
            if register in self._rules.scratch_registers:
                self._registers[register] = word(SCRATCH.addresses[0])
                self._add("the scratch block", SCRATCH)

    def _define_memory(self, name: str, size: str, value: str) -> None:
        if name in self._regions:
            raise InputError(f"{shortened(name, 20)} is defined twice")
        self._add(name, Region(_number(size, "size", least=1), _pattern(value)))

    def _map_memory(self, name: str, address: str) -> None:
        if name not in self._regions:
            raise InputError(f"no LLVM-EXEGESIS-MEM-DEF above defines {shortened(name, 20)}")
        region = self._regions[name]
        start = _page(_number(address, "address"))
        self._add(name, region._replace(addresses=(*region.addresses, start)))

    def _add(self, name: str, region: Region) -> None:
        self._regions[name] = region
        regions = self._regions.values()
        if sum(x.size * max(1, len(x.addresses)) for x in regions) > MAX_DECLARED_BYTES:
            raise InputError(f"more memory than the limit of {size_text(MAX_DECLARED_BYTES)}")
        if sum(max(1, len(x.addresses)) for x in regions) > _MOST_MAPPINGS:
            raise InputError(f"more blocks of memory than the limit of {_MOST_MAPPINGS}")
        spans = sorted((start, start + x.size) for x in regions for start in x.addresses)
        if any(later[0] < earlier[1] for earlier, later in pairwise(spans)):
            raise InputError("it overlaps memory that is mapped above")

    def _place(self, address: str) -> None:
        self._address = _page(int(_digits(address), 16))

    def _count_in(self, name: str) -> None:
        register = self._register(name)
        if register.file != self._rules.scratch_registers[0].file:
            raise InputError("a loop counts in a general register")
        self._loop_register = register

    def _count_instances(self, count: str) -> None:
        self._instances = _number(count, "count", least=1)

    def _set(self, value: str, *names: str) -> None:
        content = _pattern(value)
        for register in map(self._register, names):
            self._registers[register] = content

    def _fill(self, value: str) -> None:
        self._memory = _pattern(value)


def _digits(text: str) -> str:
    if not (found := re.fullmatch(r"(?:0x)?([\da-f]+)", text, re.I | re.A)):
        raise InputError(f"{shortened(text, 20)!r} is not a number in hex")
    return found[1]


def _pattern(text: str) -> Content:
    digits = _digits(text)
    if len(digits) % 2:
        raise InputError("the value must be a whole number of bytes")
    return bytes.fromhex(digits)[::-1]


def _number(text: str, what: str, least: int = 0) -> int:
    if not re.fullmatch(r"\d{1,20}|0x[\da-f]{1,16}", text, re.I | re.A):
        raise InputError(f"the {what} {shortened(text, 20)!r} is not a whole number")
    number = int(text, 16 if "x" in text.lower() else 10)
    if number < least:
        raise InputError(f"the {what} must be at least {least}")
    return number


def _page(address: int) -> int:
    if address % mmap.PAGESIZE:
        raise InputError(f"the address is not a multiple of the page size, {mmap.PAGESIZE}")
    if not 0 < address < _ADDRESS_LIMIT:
        raise InputError("no process can map that address")
    return address
