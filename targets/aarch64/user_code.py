"""A user's AArch64 machine code: its text, its branches and its relocations."""

import re
from collections.abc import Mapping, Sequence

import capstone

from opbench.targets.aarch64 import user_kinds, user_sums
from opbench.targets.aarch64.build import INSTRUCTION_BYTES, SP, XZR, X, changed, encode, make, reaches
from opbench.targets.aarch64.user_source import Aarch64Source
from opbench.targets.aarch64.user_system import Aarch64System
from opbench.targets.llvm import forms
from opbench.targets.model import Form, Instruction, Kind, Operand
from opbench.targets.registers import Register, units_of
from opbench.targets.target import Target
from opbench.targets.user_code import CodeRules, Comparison, Flow, Reach, Relation, Sum, UserCode

_FLOWS = {
    forms.Flow.BRANCH: Flow.JUMP,
    forms.Flow.INDIRECT_BRANCH: Flow.JUMP,
    forms.Flow.CALL: Flow.CALL,
    forms.Flow.RETURN: Flow.RETURN,
}
_PAGE = 4096
"""The unit of `adrp`, whatever the kernel's pages are."""
_ZERO_OR_NOT, _CONDITION_OR_NOT = 1 << 24, 1
_MARKER = bytes((213, 3, 32, 31))

_COMPARING = re.compile(r"(?:b\.|f?cmp?|cbn?)(\w\w?)")
_RELATIONS = {
    **dict.fromkeys(("eq", "ne", "z"), Relation.EQUAL),
    **dict.fromkeys(("lt", "le", "gt", "ge", "mi", "pl"), Relation.SIGNED),
    **dict.fromkeys(("lo", "ls", "hi", "hs"), Relation.UNSIGNED),
}
_NUMBERED_RELATIONS = [_RELATIONS.get(x) for x in ("eq", "hs", "mi", "vs", "hi", "ge", "gt", "al")]

# Relocation types of Arm's ELF ABI. A slot in the GOT is taken to lie at its symbol.
_ABSOLUTE_BYTES = {257: 8, 258: 4, 259: 2}
_RELATIVE_BYTES = {260: 8, 261: 4, 262: 2}
_DISTANCES = (273, 274, 275, 276, 279, 280, 282, 283, 311)
# The address's lowest bit that goes into the instruction, the bit after its highest, and where they go.
_FIELDS = {
    **{kind: (low, 12, 10) for kind, low in {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4, 312: 3}.items()},
    **{263 + n: (n // 2 * 16, n // 2 * 16 + 16, 5) for n in range(7)},
}


def _distance(instruction: Instruction) -> Operand | None:
    """The operand that counts from the instruction's own address."""
    form = instruction.form
    is_literal = form.mnemonic in ("ldr", "ldrsw", "prfm", "adr", "adrp") and "[" not in form.name
    if is_literal or form.encoding.flow in (forms.Flow.BRANCH, forms.Flow.CALL):
        return next((x for x in reversed(form.operands) if x.kind is Kind.IMMEDIATE), None)
    return None


def _anchored(instruction: Instruction, address: int) -> int:
    return address - address % _PAGE if instruction.form.mnemonic == "adrp" else address


class Aarch64Code(CodeRules):
    region_markers = (
        encode(make("mov reg64, imm", X.registers[1], 111)) + _MARKER,
        encode(make("mov reg64, imm", X.registers[1], 222)) + _MARKER,
    )
    trap = encode(make("udf imm", 1))
    jump = encode(make("b imm", 0))
    stack_pointer = SP
    entry_skew = 0
    longest = INSTRUCTION_BYTES

    def __init__(self, target: Target) -> None:
        self._target = target
        kept = ("sp", *(f"x{n}" for n in range(19, 30)), *(f"d{n}" for n in range(8, 16)))
        self.preserved_units = units_of(target.registers[name] for name in kept)
        self._disassembler = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)

    def _decode(self, code: bytes) -> Instruction | None:
        decoded = self._target.decode(code)
        return decoded.instruction if decoded else None

    def text(self, code: bytes, address: int) -> str:
        """Capstone writes it as compilers do, but lacks the latest extensions."""
        for _, _, mnemonic, operands in self._disassembler.disasm_lite(code, address):
            return f"{mnemonic} {operands}".strip()
        instruction = self._decode(code)
        return self._target.spell(instruction) if instruction else f".inst 0x{code[::-1].hex()}"

    def reach(self, code: bytes, address: int) -> Reach:
        if not (instruction := self._decode(code)):
            return Reach()
        form = instruction.form
        flow = _FLOWS.get(form.encoding.flow, Flow.NEXT)
        if not (operand := _distance(instruction)):
            return Reach(flow)
        distance = instruction.value(operand.name)
        assert isinstance(distance, int)
        goal = _anchored(instruction, address) + distance
        if flow is Flow.NEXT:
            return Reach(data=goal)
        is_conditional = flow is Flow.JUMP and not (
            form.mnemonic == "b" or form.mnemonic[-3:] in (".al", ".nv")
        )
        return Reach(Flow.CONDITIONAL if is_conditional else flow, goal)

    def aim(self, code: bytes, address: int, goal: int) -> bytes | None:
        instruction = self._decode(code)
        if not instruction or not (operand := _distance(instruction)):
            return None
        distance = _anchored(instruction, goal) - _anchored(instruction, address)
        return self._target.encode(changed(instruction, {operand.name: distance}))

    def count_down(self, register: Register) -> tuple[bytes, bytes]:
        down, leave = (
            make("sub reg64, reg64, imm", register, register, 1),
            make("cbz reg64, imm", register, 0),
        )
        return encode(down), encode(leave)

    def constant(self, register: Register, value: int) -> bytes:
        if register is SP:
            return b""
        parts = [(value >> shift & 0xFFFF, shift) for shift in (16, 32, 48)]
        upper = (make("movk reg64, imm, lsl imm", register, *part) for part in parts if part[0])
        return encode(make("mov reg64, imm", register, value & 0xFFFF), *upper)

    def negate(self, code: bytes) -> bytes | None:
        instruction = self._decode(code)
        if not instruction or self.reach(code, 0).flow is not Flow.CONDITIONAL:
            return None
        bit = _CONDITION_OR_NOT if "." in instruction.form.mnemonic else _ZERO_OR_NOT
        return (int.from_bytes(code, "little") ^ bit).to_bytes(INSTRUCTION_BYTES, "little")

    def nop(self, size: int) -> bytes:
        return encode(make("nop")) * max(size // INSTRUCTION_BYTES, 1)

    def advance(self, register: Register, distance: int) -> bytes | None:
        name = f"{'sub' if distance < 0 else 'add'} reg64, reg64, imm"
        high, low = divmod(abs(distance), _PAGE)
        if not reaches(name, high):
            return None
        parts = ((f"{name}, lsl #12", high), (name, low))
        return encode(*(make(form, register, register, amount) for form, amount in parts if amount))

    def relocate(self, section: bytearray, offset: int, kind: int, address: int, value: int) -> None:
        size = _ABSOLUTE_BYTES.get(kind) or _RELATIVE_BYTES.get(kind, INSTRUCTION_BYTES)
        old = bytes(section[offset : offset + size])
        if len(old) < size:
            return
        if kind in _ABSOLUTE_BYTES or kind in _RELATIVE_BYTES:
            value -= address * (kind in _RELATIVE_BYTES)
            section[offset : offset + size] = (value % (1 << 8 * size)).to_bytes(size, "little")
        elif kind in _DISTANCES:
            section[offset : offset + size] = self.aim(old, address, value) or self._farthest(old)
        elif kind in _FIELDS:
            low, high, place = _FIELDS[kind]
            word = int.from_bytes(old, "little") | value % (1 << high) >> low << place
            section[offset : offset + size] = word.to_bytes(size, "little")

    def _farthest(self, code: bytes) -> bytes:
        """A label that is not defined may lie out of reach. Any place outside the snippet will do for it."""
        instruction = self._decode(code)
        if not instruction or not (operand := _distance(instruction)) or not operand.immediate:
            return code
        return encode(changed(instruction, {operand.name: operand.immediate.allowed[0]}))

    def sums(self, instruction: Instruction) -> Mapping[str, Sum]:
        return user_sums.sums(instruction)

    def address(self, instruction: Instruction, memory: Operand) -> Sum | None:
        return user_sums.address(instruction, memory)

    def tested(self, instruction: Instruction) -> Sum | None:
        return user_sums.tested(instruction)

    def subtracts(self, form: Form) -> bool:
        return form.mnemonic in ("cmp", "subs", "fcmp", "fcmpe")

    def comparison(self, instruction: Instruction) -> Comparison | None:
        form = instruction.form
        if form.name.endswith(", cond"):
            number = instruction.values[sum(x.explicit for x in form.operands) - 1]
            relation = _NUMBERED_RELATIONS[number // 2] if isinstance(number, int) else None
            return Comparison(relation) if relation else None
        if not (found := _COMPARING.fullmatch(form.mnemonic)) or found[1] not in _RELATIONS:
            return None
        lane = re.search(r" [vz]\.\d*([bhsd])", form.name)
        return Comparison(_RELATIONS[found[1]], 8 << "bhsd".index(lane[1]) if lane else 0)

    def extends_sign(self, form: Form) -> bool:
        return bool(re.fullmatch(r"ld(u?r|1|p)s[bhw]", form.mnemonic))

    def reads_integers(self, form: Form) -> bool:
        return form.mnemonic in ("scvtf", "ucvtf")

    def index_bits(self, form: Form) -> int:
        return 64 if re.search(r"\[.*z\.d", form.name) else 32

    def is_copy(self, form: Form) -> bool:
        return bool(re.fullmatch(r"mov|(ld|st)(u?r|n?p|1)s?[bhwd]?", form.mnemonic))

    def pair(self, first: Form, second: Form) -> tuple[str, str] | None:
        return user_kinds.pair(first, second)

    def vector_unit(self, form: Form) -> str | None:
        return user_kinds.vector_unit(form)

    def accumulation(self, form: Form) -> tuple[str, ...]:
        return user_kinds.accumulation(form)

    def is_unlinked(self, code: bytes) -> bool:
        return self.reach(code, 0).destination == 0

    def idle_operands(self, instruction: Instruction) -> frozenset[str]:
        # LLVM has a call read the stack pointer, for the sake of the function that it calls.
        return frozenset({SP.name} if instruction.form.encoding.flow is forms.Flow.CALL else ())

    def unset_units(self, code: Sequence[Instruction]) -> int:
        return XZR.units


def create(target: Target) -> UserCode:
    return UserCode(Aarch64Source(), Aarch64Code(target), Aarch64System())
