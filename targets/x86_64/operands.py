"""Works out a form's operands by asking iced-x86 what one instance of it reads and writes."""

from collections.abc import Iterator
from functools import cache

import iced_x86 as iced

from opbench.targets.model import Immediate, Kind, Operand, Role, Value
from opbench.targets.registers import GENERAL, SPECIAL, VECTOR, Register, RegisterClass, only
from opbench.targets.x86_64 import registers as r
from opbench.targets.x86_64.encoding import MASK, Encoding, to_iced
from opbench.targets.x86_64.iced_names import FROM_ICED
from opbench.targets.x86_64.slots import Masking, Slot, SlotKind

_Access = iced.OpAccess
_WRITES = {_Access.WRITE, _Access.COND_WRITE, _Access.READ_WRITE, _Access.READ_COND_WRITE}
_LOADS = {_Access.READ, _Access.COND_READ, _Access.READ_WRITE, _Access.READ_COND_WRITE}
_READS = _LOADS | {_Access.COND_WRITE}

_Flag = iced.RflagsBits
_FLAG_GROUPS = {
    r.CARRY: _Flag.CF,
    r.OTHER_FLAGS: _Flag.OF | _Flag.SF | _Flag.ZF | _Flag.AF | _Flag.PF,
    r.REGISTERS["flags.control"]: _Flag.DF | _Flag.IF | _Flag.AC | _Flag.UIF,
    r.REGISTERS["fpsw"]: _Flag.C0 | _Flag.C1 | _Flag.C2 | _Flag.C3,
}
_SCALE = Immediate((1, 2, 4, 8), 1)
_DISPLACEMENT = Immediate(range(-(2**31), 2**31), 0)
_ADDRESS = Immediate(range(-(2**63), 2**63), 0)
_POINTER_ROOTS = ("rsp", "rbp", "rsi", "rdi")
_info_factory = iced.InstructionInfoFactory()


def operands_of(encoding: Encoding) -> tuple[Operand, ...]:
    values = _telltale_values(encoding)
    instance = to_iced(encoding, values, tuple(values.values()))
    info = _info_factory.info(instance)
    op_code = instance.op_code()
    distinct = op_code.requires_unique_reg_nums or op_code.requires_unique_dest_reg_num
    operands: list[Operand] = []
    for position, (slot, name) in enumerate(encoding.slots):
        if slot.kind is not SlotKind.UNWRITTEN:
            operands += _shared(
                slot, name, info.op_access(position), distinct, bool(encoding.shape.high_bytes)
            )
        if name == "op1" and encoding.shape.masking is not Masking.NONE:
            clears = op_code.is_op_mask_read_write
            mask = Operand(
                MASK, Kind.REGISTER, reads=True, writes=clears, registers=r.WRITE_MASKS, inert=True
            )
            operands.append(mask)
    named = {value.root for value in values.values() if isinstance(value, Register)}
    if not any(slot.label.endswith(("+1", "+3")) for slot, _ in encoding.slots):
        operands += _implicit(instance, info, named)
    return (*operands, *_flags(instance, encoding))


def _telltale_values(encoding: Encoding) -> dict[str, Value]:
    """Registers that no instruction uses implicitly, so that the implicit ones stand out."""
    values: dict[str, Value] = {}
    taken = {"rax", "rbx", "rcx", "rdx", *_POINTER_ROOTS, "zmm0", "st0", "st1"}

    def pick(registers: RegisterClass) -> Register:
        if registers.file == GENERAL and not registers.is_fixed:
            registers = r.GPR[registers.registers[0].bits]
        picked = next((x for x in registers.registers if x.root not in taken), registers.registers[0])
        taken.add(picked.root)
        return picked

    for slot, name in encoding.slots:
        if slot.immediate:
            values[name] = slot.immediate.default
        elif slot.kind is SlotKind.REGISTER and slot.registers:
            values[name] = pick(slot.registers)
        elif slot.kind is SlotKind.MEMORY and slot.registers:
            values |= {f"{name}.base": pick(r.GPR[64]), f"{name}.index": pick(slot.registers)}
        values |= {f"{name}.scale": 1, f"{name}.disp": 0}
    if encoding.shape.masking is not Masking.NONE:
        values[MASK] = pick(r.WRITE_MASKS)
    return values


def _is_partial(register: Register) -> bool:
    # A 32-bit write clears the upper half, so unlike an 8- or 16-bit one it does not wait for the old value.
    return register.file == GENERAL and register.bits < 32


@cache
def _shared(slot: Slot, name: str, access: int, distinct: bool, without_rex: bool) -> tuple[Operand, ...]:
    return tuple(_explicit(slot, name, access, distinct, without_rex))


def _explicit(slot: Slot, name: str, access: int, distinct: bool, without_rex: bool) -> Iterator[Operand]:
    writes = access in _WRITES
    if slot.immediate:
        yield Operand(name, Kind.IMMEDIATE, immediate=slot.immediate)
    elif slot.kind is SlotKind.REGISTER and slot.registers:
        reads = access in _READS or (writes and _is_partial(slot.registers.registers[0]))
        yield Operand(
            name,
            Kind.REGISTER,
            reads=reads,
            writes=writes,
            registers=slot.registers,
            early_clobber=writes and distinct,
        )
    else:
        yield Operand(name, Kind.MEMORY, reads=access in _LOADS, writes=writes, bits=slot.bits)
        yield from _address(slot, name, access != _Access.NONE, without_rex)


def _address(slot: Slot, name: str, is_used: bool, without_rex: bool) -> Iterator[Operand]:
    def register(role: Role, registers: RegisterClass, optional: bool) -> Operand:
        return Operand(
            f"{name}.{role}",
            Kind.REGISTER,
            reads=is_used,
            registers=registers,
            parent=name,
            role=role,
            optional=optional,
        )

    def immediate(role: Role, allowed: Immediate) -> Operand:
        return Operand(f"{name}.{role}", Kind.IMMEDIATE, immediate=allowed, parent=name, role=role)

    if slot.registers:
        yield register(Role.BASE, (r.GPR_WITHOUT_REX if without_rex else r.GPR)[64], optional=True)
        yield register(Role.INDEX, slot.registers, optional=slot.registers.file != VECTOR)
        yield immediate(Role.SCALE, _SCALE)
    yield immediate(Role.DISPLACEMENT, _DISPLACEMENT if slot.registers else _ADDRESS)


def _implicit(instance: iced.Instruction, info: iced.InstructionInfo, named: set[str]) -> Iterator[Operand]:
    uses: dict[str, list[tuple[Register, int]]] = {}
    for used in info.used_registers():
        register = FROM_ICED.get(used.register)
        if register and register.root not in named and register.file != SPECIAL:
            uses.setdefault(register.root, []).append((register, used.access))
    stack = instance.fpu_stack_increment_info()
    if stack.increment < 0 and "st0" not in uses and instance.mnemonic != iced.Mnemonic.FDECSTP:
        uses["st0"] = [(r.REGISTERS["st0"], _Access.WRITE)]  # iced-x86 does not list what is pushed.

    memories: dict[str, list[iced.UsedMemory]] = {}
    for memory in info.used_memory():
        if (base := FROM_ICED.get(memory.base)) and base.root in uses:
            memories.setdefault(base.root, []).append(memory)

    for root, accesses in uses.items():
        parent = f"[{root}]" if root in memories else None
        if parent:
            yield Operand(
                parent,
                Kind.MEMORY,
                explicit=False,
                reads=any(memory.access in _LOADS for memory in memories[root]),
                writes=any(memory.access in _WRITES for memory in memories[root]),
                bits=8 * iced.MemorySizeExt.size(memories[root][0].memory_size),
            )
        register = _as_named(accesses, instance)
        writes = any(access in _WRITES for _, access in accesses)
        yield Operand(
            register.name,
            Kind.REGISTER,
            explicit=False,
            reads=any(access in _READS for _, access in accesses) or (writes and _is_partial(register)),
            writes=writes,
            registers=only(register),
            parent=parent,
            role=Role.BASE if parent else None,
        )


def _as_named(accesses: list[tuple[Register, int]], instance: iced.Instruction) -> Register:
    """iced-x86 reports a write as one to all that it clears; the manuals name what gets the result."""
    widest = max((register for register, _ in accesses), key=lambda register: register.bits)
    if any(register is widest and access in _READS for register, access in accesses):
        return widest
    if widest.file == VECTOR:
        return r.view(widest, 128)
    if widest.file == GENERAL and widest.bits == 64 and widest.root not in _POINTER_ROOTS:
        return widest if instance.op_code().operand_size == 64 else r.view(widest, 32)
    return widest


def _flags(instance: iced.Instruction, encoding: Encoding) -> Iterator[Operand]:
    # With a count of zero, a shift or a repeated compare leaves the flags as they were.
    conditional = encoding.shape.prefix.startswith("rep") or any(s.label == "cl" for s, _ in encoding.slots)
    for register, group in _FLAG_GROUPS.items():
        modified = instance.rflags_modified & group
        merges = bool(modified) and register.file != SPECIAL and (modified != group or conditional)
        reads = bool(instance.rflags_read & group) or merges
        if reads or modified:
            yield Operand(
                register.name,
                Kind.REGISTER,
                explicit=False,
                reads=reads,
                writes=bool(modified),
                registers=only(register),
                inert=bool(modified) and not instance.rflags_written & group,
            )
