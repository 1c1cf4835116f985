"""Converts between our instructions and iced-x86's."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple, cast

import iced_x86 as iced

from opbench.targets.model import Form, Instruction, Value
from opbench.targets.registers import FLAGS, GENERAL, Register
from opbench.targets.x86_64.iced_names import FROM_ICED, TO_ICED
from opbench.targets.x86_64.registers import HIGH_BYTES, REGISTERS
from opbench.targets.x86_64.slots import Masking, Shape, Slot, SlotKind

MASK = "op1.mask"
KEPT_OPERANDS = 2048
_HIGH_BYTES = {TO_ICED[register] for register in HIGH_BYTES.registers}


Slots = tuple[tuple[Slot, str], ...]
"""iced-x86's operands, each with the name of ours; an unwritten one has none."""


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    """All but the opcode. Each is made once, so that forms can share the work on their operands."""

    shape: Shape
    slots: Slots
    rounds: bool
    """It has a rounding mode, and not only `{sae}`."""


class Encoding(NamedTuple):
    shape: Shape
    slots: Slots
    head: str
    """The mnemonic with its prefixes."""
    layout: Layout


_layout = cache(Layout)


def encoding_of(shape: Shape, slots: Slots, head: str) -> Encoding:
    rounds = shape.rounding and iced.OpCodeInfo(shape.code).can_use_rounding_control
    layout = _layout(shape._replace(code=0), slots, rounds)
    return Encoding(shape, layout.slots, head, layout)


def to_iced(encoding: Encoding, names: Iterable[str], values: tuple[Value, ...]) -> iced.Instruction:
    made = _with_operands(encoding.layout, tuple(names), values).copy()
    made.code = encoding.shape.code
    return made


@lru_cache(KEPT_OPERANDS)
def _with_operands(layout: Layout, names: tuple[str, ...], given: tuple[Value, ...]) -> iced.Instruction:
    shape, values, made = layout.shape, dict(zip(names, given, strict=True)), iced.Instruction()
    made.code_size = iced.CodeSize.CODE64
    for position, (slot, name) in enumerate(layout.slots):
        made.set_op_kind(position, slot.op_kind)
        value = values.get(name)
        if slot.kind is SlotKind.UNWRITTEN:
            _set_unwritten(made, position, slot)
        elif isinstance(value, Register):
            made.set_op_register(position, TO_ICED[value])
        elif slot.kind is SlotKind.IMMEDIATE:
            assert value is not None
            (made.set_immediate_i64 if value < 0 else made.set_immediate_u64)(position, value)
        elif slot.kind is not SlotKind.BRANCH:
            _set_address(made, slot, name, values)
    made.has_lock_prefix = shape.prefix == "lock"
    made.has_rep_prefix = shape.prefix in ("rep", "repe")
    made.has_repne_prefix = shape.prefix == "repne"
    made.is_broadcast = shape.broadcast
    made.zeroing_masking = shape.masking is Masking.ZERO
    if isinstance(mask := values.get(MASK), Register):
        made.op_mask = TO_ICED[mask]
    if layout.rounds:
        made.rounding_control = iced.RoundingControl.ROUND_TO_NEAREST
    elif shape.rounding:
        made.suppress_all_exceptions = True
    return made


def _set_unwritten(made: iced.Instruction, position: int, slot: Slot) -> None:
    if slot.registers:
        made.set_op_register(position, TO_ICED[slot.registers.registers[0]])
    elif slot.op_kind == iced.OpKind.MEMORY:  # xlatb
        made.memory_base, made.memory_index = iced.Register.RBX, iced.Register.AL


@cache
def _address_parts(name: str) -> list[str]:
    return [f"{name}.{part}" for part in ("base", "index", "scale", "disp")]


def _set_address(made: iced.Instruction, slot: Slot, name: str, values: Mapping[str, Value]) -> None:
    base, index, scale, displacement = map(values.get, _address_parts(name))
    assert isinstance(displacement, int)
    if isinstance(base, Register):
        made.memory_base = TO_ICED[base]
    if isinstance(index, Register):
        made.memory_index = TO_ICED[index]
        made.memory_index_scale = scale
    made.memory_displacement = displacement % 2**64
    # 1 asks for the shortest displacement that fits, and 8 for a full one.
    made.memory_displ_size = 8 if base in (None, REGISTERS["rip"]) else 1 if displacement else 0


def encode(instruction: Instruction) -> bytes:
    form, values = instruction
    made = to_iced(form.encoding, form.positions, values)
    code = _encode(made)
    # iced-x86 wants absolute addresses where we hold distances from the instruction's end.
    if made.op0_kind == iced.OpKind.NEAR_BRANCH64:
        distance = values[0]
        assert isinstance(distance, int)
        made.near_branch64 = (distance + len(code)) % 2**64
        return _encode(made)
    if made.is_ip_rel_memory_operand:
        made.memory_displacement = (made.memory_displacement + len(code)) % 2**64
        return _encode(made)
    return code


def _encode(made: iced.Instruction) -> bytes:
    encoder = iced.Encoder(64)
    encoder.encode(made, 0)
    return bytes(encoder.take_buffer())


def layout_of(form: Form) -> Hashable:
    """None for a form with a distance, or that an assembler may turn round."""
    is_placed = any(slot.kind in (SlotKind.BRANCH, SlotKind.ABSOLUTE) for slot, _ in form.encoding.slots)
    return None if is_placed or form.mnemonic == "xchg" else cast(Layout, form.encoding.layout)


def has_choices(form: Form) -> bool:
    """Whether it may have a short encoding: for rax, for some immediates, or for a near target."""
    has_immediate = any(slot.kind is SlotKind.IMMEDIATE for slot, _ in form.encoding.slots)
    is_vector = any(x.registers and x.registers.file not in (GENERAL, FLAGS) for x in form.operands)
    return layout_of(form) is None or (has_immediate and not is_vector)


def encoder_like(instructions: Sequence[Instruction]) -> Callable[[Form], list[bytes | None]]:
    """Only the code of iced-x86's instructions is changed, which is twenty times as fast as making them."""
    made = [to_iced(form.encoding, form.positions, values) for form, values in instructions]

    def encode_as(form: Form) -> list[bytes | None]:
        code, encoder, found = form.encoding.shape.code, iced.Encoder(64), list[bytes | None]()
        try:
            for instance in made:
                instance.code = code
                encoder.encode(instance, 0)
                found.append(encoder.take_buffer())
        except ValueError:
            return [None]
        return found

    return encode_as


def shape_of(decoded: iced.Instruction) -> Shape:
    kinds = [decoded.op_kind(position) for position in range(decoded.op_count)]
    prefix = "lock" if decoded.has_lock_prefix else ""
    if decoded.is_string_instruction and (decoded.has_repne_prefix or decoded.has_rep_prefix):
        compares = bool(decoded.rflags_modified)
        prefix = "rep" if not compares else "repne" if decoded.has_repne_prefix else "repe"
    return Shape(
        decoded.code,
        iced.OpKind.MEMORY in kinds,
        tuple(
            position
            for position, kind in enumerate(kinds)
            if kind == iced.OpKind.REGISTER and decoded.op_register(position) in _HIGH_BYTES
        ),
        prefix,
        Masking.ZERO if decoded.zeroing_masking else Masking.MERGE if decoded.op_mask else Masking.NONE,
        decoded.is_broadcast,
        decoded.suppress_all_exceptions or bool(decoded.rounding_control),
    )


def from_iced(form: Form, decoded: iced.Instruction) -> Instruction:
    """`decoded` must have been decoded at address 0."""
    values: dict[str, Value] = {MASK: FROM_ICED.get(decoded.op_mask)}
    for position, (slot, name) in enumerate(form.encoding.slots):
        if slot.kind is SlotKind.REGISTER:
            values[name] = FROM_ICED[decoded.op_register(position)]
        elif slot.kind is SlotKind.IMMEDIATE:
            value = decoded.immediate(position) % (1 << slot.bits)
            values[name] = value if value in slot.immediate.allowed else value - (1 << slot.bits)
        elif slot.kind is SlotKind.BRANCH:
            values[name] = _signed(decoded.near_branch_target - decoded.len)
        elif slot.kind is not SlotKind.UNWRITTEN:
            relative = decoded.len if decoded.is_ip_rel_memory_operand else 0
            values[f"{name}.base"] = FROM_ICED.get(decoded.memory_base)
            values[f"{name}.index"] = FROM_ICED.get(decoded.memory_index)
            values[f"{name}.scale"] = decoded.memory_index_scale if decoded.memory_index else 1
            values[f"{name}.disp"] = _signed(decoded.memory_displacement - relative)
    return instantiate(form, values)


def _signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def instantiate(form: Form, values: Mapping[str, Value]) -> Instruction:
    """The instruction with these values. Fixed registers and immediates that are not given are filled in."""
    filled: list[Value] = []
    for operand in form.operands:
        if operand.name in values:
            filled.append(values[operand.name])
        elif operand.registers and operand.registers.is_fixed:
            filled.append(operand.registers.registers[0])
        else:
            filled.append(operand.immediate.default if operand.immediate else None)
    return Instruction(form, tuple(filled))
