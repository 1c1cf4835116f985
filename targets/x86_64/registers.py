"""x86-64's registers and register classes. DWARF numbers are those of the System V psABI."""

import itertools
from collections.abc import Iterable

from opbench.targets.registers import FLAGS, GENERAL, PREDICATE, SPECIAL, VECTOR, Register, RegisterClass

MMX = "mmx"
X87 = "x87"
TILE = "tile"

REGISTERS: dict[str, Register] = {}
_units = (1 << bit for bit in itertools.count())
_views: dict[tuple[str, int], Register] = {}


def _add(
    name: str, units: int, bits: int, file: str, root: str = "", offset: int = 0, dwarf: int | None = None
) -> Register:
    register = REGISTERS[name] = Register(name, units, bits, file, root or name, offset, dwarf)
    if not offset:
        _views[register.root, bits] = register
    return register


def _add_general(dwarf: int, quad: str, double: str, single: str, low: str, high: str = "") -> None:
    low_unit, high_unit, upper_unit = itertools.islice(_units, 3)
    # A 32-bit write clears the upper half, so it covers all that the 64-bit register does.
    for name, bits in (quad, 64), (double, 32):
        _add(name, low_unit | high_unit | upper_unit, bits, GENERAL, quad, dwarf=dwarf)
    _add(single, low_unit | high_unit, 16, GENERAL, quad, dwarf=dwarf)
    _add(low, low_unit, 8, GENERAL, quad, dwarf=dwarf)
    if high:
        _add(high, high_unit, 8, GENERAL, quad, offset=8, dwarf=dwarf)


def _add_all() -> None:
    for dwarf, letter in enumerate("adcb"):
        _add_general(dwarf, f"r{letter}x", f"e{letter}x", f"{letter}x", f"{letter}l", f"{letter}h")
    for dwarf, stem in enumerate(("si", "di", "bp", "sp"), start=4):
        _add_general(dwarf, f"r{stem}", f"e{stem}", stem, f"{stem}l")
    for n in range(8, 16):
        _add_general(n, f"r{n}", f"r{n}d", f"r{n}w", f"r{n}b")
    for n in range(32):
        unit = next(_units)
        for letter, bits in ("z", 512), ("y", 256), ("x", 128):
            _add(f"{letter}mm{n}", unit, bits, VECTOR, f"zmm{n}", dwarf=17 + n if n < 16 else 51 + n)
    for n in range(8):
        unit = next(_units)
        _add(f"st{n}", unit, 80, X87, dwarf=33 + n)
        _add(f"mm{n}", unit, 64, MMX, dwarf=41 + n)
        _add(f"k{n}", next(_units), 64, PREDICATE, dwarf=118 + n)
        _add(f"tmm{n}", next(_units), 8192, TILE)
    for dwarf, name in enumerate(("es", "cs", "ss", "ds", "fs", "gs"), start=50):
        _add(name, next(_units), 16, SPECIAL, dwarf=dwarf)
    for n in range(16):
        _add(f"cr{n}", next(_units), 64, SPECIAL)
        _add(f"dr{n}", next(_units), 64, SPECIAL)
    unit = next(_units)
    _add("rip", unit, 64, SPECIAL, dwarf=16)
    _add("eip", unit, 32, SPECIAL, "rip", dwarf=16)
    _add("fpsw", next(_units), 16, SPECIAL, dwarf=66)
    carry, other, control = itertools.islice(_units, 3)
    _add("flags", carry | other | control, 64, FLAGS, dwarf=49)
    _add("flags.cf", carry, 1, FLAGS, "flags", dwarf=49)
    _add("flags.other", other, 10, FLAGS, "flags", offset=2, dwarf=49)  # PF, AF, ZF, SF and OF
    _add("flags.control", control, 12, SPECIAL, "flags", offset=10, dwarf=49)  # DF, AC and the like


_add_all()
CARRY, OTHER_FLAGS = REGISTERS["flags.cf"], REGISTERS["flags.other"]


def view(register: Register, bits: int) -> Register:
    """The low `bits` of a register's root."""
    return _views[register.root, bits]


def _class(name: str, names: Iterable[str]) -> RegisterClass:
    return RegisterClass(name, tuple(REGISTERS[register] for register in names))


def _general_classes(roots: str) -> dict[int, RegisterClass]:
    return {
        bits: RegisterClass(f"reg{bits}", tuple(_views[root, bits] for root in roots.split()))
        for bits in (8, 16, 32, 64)
    }


def _numbered(stem: str, count: int, first: int = 0, step: int = 1) -> RegisterClass:
    return _class(stem, (f"{stem}{n}" for n in range(first, count, step)))


# rax comes late, since with it an assembler would pick an instruction's short encoding.
GPR = _general_classes("rbx rsi rdi r8 r9 r10 r11 r12 r13 r14 rbp rdx rcx rax r15 rsp")
# An instruction that names ah, bh, ch or dh can have no REX prefix.
GPR_WITHOUT_REX = _general_classes("rsi rdi rbp rbx rdx rcx rax rsp")
GPR_WITHOUT_REX[8] = _class("reg8", ("bl", "dl", "cl", "al"))
HIGH_BYTES = _class("reg8h", ("bh", "dh", "ch", "ah"))
INDEX = RegisterClass("reg64", GPR[64].registers[:-1])
INDEX_WITHOUT_REX = RegisterClass("reg64", GPR_WITHOUT_REX[64].registers[:-1])

VECTORS = {bits: _numbered(stem, 16) for stem, bits in (("xmm", 128), ("ymm", 256), ("zmm", 512))}
EVEX_VECTORS = {bits: _numbered(registers.name, 32) for bits, registers in VECTORS.items()}
VECTOR_QUADS = {bits: _numbered(registers.name, 32, step=4) for bits, registers in VECTORS.items()}
MMX_REGISTERS = _numbered("mm", 8)
STACK = _class("st", (f"st{n}" for n in (1, 2, 3, 4, 5, 6, 0, 7)))
MASKS = _class("k", (f"k{n}" for n in (1, 2, 3, 4, 5, 6, 7, 0)))
WRITE_MASKS = _numbered("k", 8, first=1)
MASK_PAIRS = _class("k", ("k2", "k4", "k6", "k0"))
TILES = _numbered("tmm", 8)
SEGMENTS = _class("sreg", ("es", "ds", "ss", "cs", "fs", "gs"))
CONTROL = _numbered("cr", 16)
DEBUG = _numbered("dr", 16)
