"""What each operand of an iced-x86 code accepts, in one of the shapes that the code can take."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

import iced_x86 as iced

from opbench.targets.model import Immediate
from opbench.targets.registers import RegisterClass, only
from opbench.targets.x86_64 import registers as r
from opbench.targets.x86_64.iced_names import MEMORY_SIZE, OPERAND_KIND


class Masking(Enum):
    NONE = ""
    MERGE = "{k}"
    ZERO = "{k}{z}"


class Shape(NamedTuple):
    """Everything that tells apart the forms of one iced-x86 code."""

    code: int
    memory: bool = False
    """The operand that may be a register or memory is memory."""
    high_bytes: tuple[int, ...] = ()
    """Which operands are ah, bh, ch or dh."""
    prefix: str = ""
    masking: Masking = Masking.NONE
    broadcast: bool = False
    rounding: bool = False
    """Has `{sae}` or a rounding mode."""


class SlotKind(Enum):
    REGISTER = auto()
    MEMORY = auto()
    ABSOLUTE = auto()
    IMMEDIATE = auto()
    BRANCH = auto()
    UNWRITTEN = auto()
    """Encoded by the mnemonic, as the operands of `movsb` are."""


@dataclass(frozen=True, slots=True, eq=False)
class Slot:
    """Each is made once, by `_made`, so they compare by identity."""

    kind: SlotKind
    op_kind: int
    """iced-x86's `OpKind`."""
    label: str = ""
    """Its part of the form's name."""
    registers: RegisterClass | None = None
    """For memory, what its index may be."""
    immediate: Immediate | None = None
    bits: int = 0


_made = cache(Slot)


def _immediate(label: str, op_kind: int, bits: int, signed: bool = False) -> Slot:
    half = 1 << bits - 1
    # Each default is too big for the next smaller encoding, and 3 is not the 1 of `shl reg, 1`.
    default = {4: 3, 8: 3, 16: 0x1234, 32: 0x1234_5678, 64: 0x1234_5678_9ABC_DEF0}[bits]
    allowed = range(0 if bits == 4 else -half, half if signed else 2 * half)
    return _made(SlotKind.IMMEDIATE, op_kind, label, immediate=Immediate(allowed, default), bits=bits)


def _branch(bits: int) -> Slot:
    reach = Immediate(range(-(1 << bits - 1), 1 << bits - 1), 0)
    return _made(SlotKind.BRANCH, iced.OpKind.NEAR_BRANCH64, f"rel{bits}", immediate=reach, bits=bits)


def _register(registers: RegisterClass, label: str = "") -> Slot:
    return _made(SlotKind.REGISTER, iced.OpKind.REGISTER, label or registers.name, registers)


_SLOTS = {
    "IMM4_M2Z": _immediate("imm4", iced.OpKind.IMMEDIATE8, 4),
    "IMM8": _immediate("imm8", iced.OpKind.IMMEDIATE8, 8),
    "IMM8SEX16": _immediate("imm8", iced.OpKind.IMMEDIATE8TO16, 8, signed=True),
    "IMM8SEX32": _immediate("imm8", iced.OpKind.IMMEDIATE8TO32, 8, signed=True),
    "IMM8SEX64": _immediate("imm8", iced.OpKind.IMMEDIATE8TO64, 8, signed=True),
    "IMM16": _immediate("imm16", iced.OpKind.IMMEDIATE16, 16),
    "IMM32": _immediate("imm32", iced.OpKind.IMMEDIATE32, 32),
    "IMM32SEX64": _immediate("imm32", iced.OpKind.IMMEDIATE32TO64, 32, signed=True),
    "IMM64": _immediate("imm64", iced.OpKind.IMMEDIATE64, 64),
    "IMM8_CONST_1": _made(SlotKind.IMMEDIATE, iced.OpKind.IMMEDIATE8, "1", None, Immediate((1,), 1), 8),
    "BR64_1": _branch(8),
    "BR64_4": _branch(32),
    "XBEGIN_2": _branch(16),
    "XBEGIN_4": _branch(32),
    "ES_RDI": _made(SlotKind.UNWRITTEN, iced.OpKind.MEMORY_ESRDI),
    "SEG_RDI": _made(SlotKind.UNWRITTEN, iced.OpKind.MEMORY_SEG_RDI),
    "SEG_RSI": _made(SlotKind.UNWRITTEN, iced.OpKind.MEMORY_SEG_RSI),
    "SEG_RBX_AL": _made(SlotKind.UNWRITTEN, iced.OpKind.MEMORY),
    "KP1_REG": _register(r.MASK_PAIRS, "k+1"),
    "XMMP3_VVVV": _register(r.VECTOR_QUADS[128], "xmm+3"),
    "ZMMP3_VVVV": _register(r.VECTOR_QUADS[512], "zmm+3"),
    **{name: _register(only(r.REGISTERS[name.lower()])) for name in "AL AX EAX RAX CL DX FS GS ST0".split()},  # noqa: SIM905
}
_CLASSES = {
    "MM": r.MMX_REGISTERS,
    "K": r.MASKS,
    "TMM": r.TILES,
    "STI": r.STACK,
    "SEG": r.SEGMENTS,
    "CR": r.CONTROL,
    "DR": r.DEBUG,
}
_VECTOR_BITS = {"X": 128, "Y": 256, "Z": 512}


def kinds_of(info: iced.OpCodeInfo) -> list[str]:
    return [OPERAND_KIND[kind] for kind in info.op_kinds()]


def slots_of(shape: Shape) -> tuple[Slot, ...]:
    return _slots_of(Shape(shape.code, shape.memory, shape.high_bytes, broadcast=shape.broadcast))


@cache
def _slots_of(shape: Shape) -> tuple[Slot, ...]:
    info = iced.OpCodeInfo(shape.code)
    kinds = kinds_of(info)
    slots = [_slot(kind, position, shape, info) for position, kind in enumerate(kinds)]
    if {"ES_RDI", "SEG_RSI"} & set(kinds):
        return tuple(_made(SlotKind.UNWRITTEN, slot.op_kind, registers=slot.registers) for slot in slots)
    if kinds[-2:] in (["IMM8", "IMM8"], ["IMM16", "IMM8"]):
        slots[-1] = _immediate("imm8", iced.OpKind.IMMEDIATE8_2ND, 8)
    return tuple(slots)


def _slot(kind: str, position: int, shape: Shape, info: iced.OpCodeInfo) -> Slot:
    if kind in _SLOTS:
        return _SLOTS[kind]
    if kind.startswith(("MEM", "SIBMEM")) or (shape.memory and kind.endswith("_OR_MEM")):
        return _memory(kind, shape, info)
    if position in shape.high_bytes:
        return _register(r.HIGH_BYTES)
    stem = kind.partition("_")[0]
    if stem in _CLASSES:
        return _register(_CLASSES[stem])
    if stem.startswith("R"):
        return _register((r.GPR_WITHOUT_REX if shape.high_bytes else r.GPR)[int(stem[1:])])
    return _register(_vectors(info)[_VECTOR_BITS[stem[0]]])


def _vectors(info: iced.OpCodeInfo) -> dict[int, RegisterClass]:
    return r.EVEX_VECTORS if info.encoding == iced.EncodingKind.EVEX else r.VECTORS


def _memory(kind: str, shape: Shape, info: iced.OpCodeInfo) -> Slot:
    size = info.broadcast_memory_size if shape.broadcast else info.memory_size
    bits = 8 * iced.MemorySizeExt.size(size)
    if kind == "MEM_OFFS":
        return _made(SlotKind.ABSOLUTE, iced.OpKind.MEMORY, f"moffs{bits}", bits=bits)
    if vsib := re.fullmatch(r"MEM_VSIB(\d+)(.)", kind):
        index = _vectors(info)[_VECTOR_BITS[vsib[2]]]
        return _made(SlotKind.MEMORY, iced.OpKind.MEMORY, f"vm{vsib[1]}{vsib[2].lower()}", index, bits=bits)
    label = f"mem{bits or ''}"
    if MEMORY_SIZE[size].startswith("SEG_PTR"):
        label = f"far{bits}"
    if shape.broadcast:
        label += f"{{1to{8 * iced.MemorySizeExt.size(info.memory_size) // bits}}}"
    index = r.INDEX_WITHOUT_REX if shape.high_bytes else r.INDEX
    return _made(SlotKind.MEMORY, iced.OpKind.MEMORY, label, index, bits=bits)
