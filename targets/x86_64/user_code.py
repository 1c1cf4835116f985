"""A user's x86-64 machine code: its text, its branches and its relocations."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache

import iced_x86 as iced

from opbench.targets.idioms import Address
from opbench.targets.model import Form, Instruction, Operand
from opbench.targets.registers import PREDICATE, VECTOR, Register, units_of
from opbench.targets.target import Target
from opbench.targets.user_code import CodeRules, Comparison, Flow, Reach, Sum, UserCode
from opbench.targets.x86_64 import user_comparisons, user_kinds, user_sums
from opbench.targets.x86_64.build import make
from opbench.targets.x86_64.encoding import MASK, encode
from opbench.targets.x86_64.registers import REGISTERS, STACK, X87
from opbench.targets.x86_64.user_source import X86Source
from opbench.targets.x86_64.user_system import X86System

_Control, _Mnemonic = iced.FlowControl, iced.Mnemonic
_FLOWS = {
    _Control.CONDITIONAL_BRANCH: Flow.CONDITIONAL,
    _Control.UNCONDITIONAL_BRANCH: Flow.JUMP,
    _Control.INDIRECT_BRANCH: Flow.JUMP,
    _Control.CALL: Flow.CALL,
    _Control.INDIRECT_CALL: Flow.CALL,
    _Control.RETURN: Flow.RETURN,
}
_SAME_SOURCES_CANCEL = re.compile(r"xor|sub|sbb|v?(p?xor\w*|psub\w+|pcmp(gt|eq)\w|p?andn\w*)")
_COPY = re.compile(r"push|pop|mov([sz]xd?)?|v?mov([au]p[sd]|dq[au]\d*|s[sd]|[dq])|v?lddqu|vbroadcast\w+")
_SUBTRACTING = re.compile(r"cmp|sub|v?u?comis[hsd]")
_NOPS = ("90", "6690", "0f1f00", "0f1f4000", "0f1f440000")
# Relocation types of the psABI. A slot in the GOT is taken to lie at its symbol, where any pointer will do.
_ABSOLUTE_BYTES = {1: 8, 10: 4, 11: 4}
_RELATIVE_BYTES = {2: 4, 4: 4, 9: 4, 24: 8, 26: 4, 41: 4, 42: 4}
_THREAD_OFFSET_SLOT = 22
_NONE = frozenset[str]()
_SEGMENTS = {iced.Register.FS: REGISTERS["fs"], iced.Register.GS: REGISTERS["gs"]}


@lru_cache(maxsize=1)
def _decode(code: bytes, address: int) -> iced.Instruction:
    return iced.Decoder(64, code, ip=address).decode()


@lru_cache(maxsize=1 << 10)
def _distance_field(code: bytes) -> tuple[int, int]:
    """Its offset and its size. An unrolled block asks once for each copy."""
    decoder = iced.Decoder(64, code)
    decoded = decoder.decode()
    fields = decoder.get_constant_offsets(decoded)
    if decoded.is_ip_rel_memory_operand:
        return fields.displacement_offset, 4
    return fields.immediate_offset, fields.immediate_size


@cache
def _may_cancel(form: Form) -> bool:
    return bool(_SAME_SOURCES_CANCEL.fullmatch(form.mnemonic)) and MASK not in form.positions


@cache
def _is_x87(form: Form) -> bool:
    return any(x.registers and x.registers.file == X87 and (x.reads or x.writes) for x in form.operands)


class X86Code(CodeRules):
    region_markers = (bytes.fromhex("bb6f000000646790"), bytes.fromhex("bbde000000646790"))
    trap = bytes.fromhex("0f0b")
    jump = bytes.fromhex("eb00")
    stack_pointer = REGISTERS["rsp"]
    entry_skew = 8
    preserved_units = units_of(REGISTERS[x] for x in ("rbx", "rbp", "rsp", "r12", "r13", "r14", "r15"))
    longest = 15
    has_relative_data = True

    def __init__(self) -> None:
        self._formatter = formatter = iced.Formatter(iced.FormatterSyntax.INTEL)
        formatter.hex_prefix, formatter.hex_suffix, formatter.uppercase_hex = "0x", "", False
        formatter.space_after_operand_separator = formatter.rip_relative_addresses = True
        formatter.branch_leading_zeros = formatter.show_branch_size = False
        formatter.memory_size_options = iced.MemorySizeOptions.ALWAYS

    def size(self, code: bytes) -> int:
        return int(_decode(code, 0).len)

    def sizes(self, code: bytes) -> Iterable[int]:
        return map(len, iced.Decoder(64, code))

    def text(self, code: bytes, address: int) -> str:
        return str(self._formatter.format(_decode(code, address)))

    def reach(self, code: bytes, address: int) -> Reach:
        decoded = _decode(code, address)
        is_direct = decoded.op_count and decoded.op0_kind == iced.OpKind.NEAR_BRANCH64
        # iced-x86 counts a system call as a call.
        flow = _FLOWS.get(decoded.flow_control, Flow.NEXT)
        if decoded.flow_control == _Control.CALL and not is_direct:
            flow = Flow.NEXT
        return Reach(
            flow,
            (decoded.near_branch_target + 2**63) % 2**64 - 2**63 if is_direct else None,
            decoded.ip_rel_memory_address if decoded.is_ip_rel_memory_operand else None,
        )

    def aim(self, code: bytes, address: int, goal: int) -> bytes | None:
        start, size = _distance_field(code)
        try:
            distance = (goal - address - len(code)).to_bytes(size, "little", signed=True)
        except OverflowError:
            return None
        return code[:start] + distance + code[start + size :]

    def widened(self, code: bytes) -> bytes | None:
        decoded = _decode(code, 0)
        if decoded.is_jcc_short:
            return code[:-2] + bytes([0x0F, code[-2] + 0x10, 0, 0, 0, 0])
        return encode(make("jmp rel32")) if decoded.is_jmp_short else None

    def count_down(self, register: Register) -> tuple[bytes, bytes]:
        return encode(make("dec reg64", register)), encode(make("je rel8", 0))

    def negate(self, code: bytes) -> bytes | None:
        decoded = _decode(code, 0)
        if not decoded.is_jcc_short_or_near:
            return None
        opcode = len(code) - (2 if decoded.is_jcc_short else 5)
        return code[:opcode] + bytes([code[opcode] ^ 1]) + code[opcode + 1 :]

    def nop(self, size: int) -> bytes:
        return bytes.fromhex(_NOPS[min(size, len(_NOPS)) - 1]).rjust(size, b"\x66")

    def advance(self, register: Register, distance: int) -> bytes | None:
        if abs(distance) >= 2**31:
            return None
        return encode(make("lea reg64, mem", register, Address(register, distance)))

    def sums(self, instruction: Instruction) -> Mapping[str, Sum]:
        return user_sums.sums(instruction, self.address)

    def address(self, instruction: Instruction, memory: Operand) -> Sum | None:
        found = super().address(instruction, memory)
        if found and memory.name == "[rsp]" and memory.writes:
            return found._replace(constant=-memory.bits // 8)
        return found

    def tested(self, instruction: Instruction) -> Sum | None:
        return user_sums.tested(instruction)

    def subtracts(self, form: Form) -> bool:
        return bool(_SUBTRACTING.fullmatch(form.mnemonic))

    def comparison(self, instruction: Instruction) -> Comparison | None:
        return user_comparisons.comparison(instruction)

    def extends_sign(self, form: Form) -> bool:
        return "movsx" in form.mnemonic

    def reads_integers(self, form: Form) -> bool:
        return bool(re.match(r"v?cvtu?(si|pi|dq|qq|w)2|fi(?!n)", form.mnemonic))

    def mask(self, form: Form) -> str | None:
        return "op2" if "maskmov" in form.mnemonic else super().mask(form)

    def index_bits(self, form: Form) -> int:
        return 64 if "vm64" in form.name else 32

    def is_prefetch(self, form: Form) -> bool:
        return form.mnemonic.startswith("prefetch")

    def touching(self, code: bytes, size: int) -> bytes | None:
        decoded = _decode(code, 0)
        kinds = [decoded.op_kind(n) for n in range(decoded.op_count)]
        if iced.OpKind.MEMORY not in kinds or decoded.is_vsib or decoded.is_ip_rel_memory_operand:
            return None
        start, encoder = (decoded.memory_displacement + 2**63) % 2**64 - 2**63, iced.Encoder(64)
        for end in start, start, *[min(start + size - 1, 2**31 - 1)] * 2:
            place = iced.MemoryOperand(
                decoded.memory_base,
                decoded.memory_index,
                decoded.memory_index_scale,
                end,
                1,
                seg=decoded.segment_prefix,
            )
            try:
                encoder.encode(iced.Instruction.create_mem(iced.Code.NOT_RM8, place), 0)
            except ValueError:
                return None
        return bytes(encoder.take_buffer())

    def is_copy(self, form: Form) -> bool:
        return bool(_COPY.fullmatch(form.mnemonic))

    def pair(self, first: Form, second: Form) -> tuple[str, str] | None:
        return user_kinds.pair(first, second)

    def vector_unit(self, form: Form) -> str | None:
        return user_kinds.vector_unit(form)

    def accumulation(self, form: Form) -> tuple[str, ...]:
        return user_kinds.accumulation(form)

    def segment(self, code: bytes) -> Register | None:
        return _SEGMENTS.get(_decode(code, 0).segment_prefix)

    def repeat_count(self, instruction: Instruction) -> Register | None:
        return REGISTERS["rcx"] if instruction.form.name.startswith("rep") else None

    def is_unlinked(self, code: bytes) -> bool:
        _, destination, data = self.reach(code, 0)
        return data == len(code) or (destination == len(code) and code.endswith(bytes(4)))

    def keeps_registers(self, instruction: Instruction) -> bool:
        return instruction.form.mnemonic == "vzeroupper"

    def constant(self, register: Register, value: int) -> bytes:
        if value < 2**31:
            return encode(make("mov reg64, imm32", register, value))
        return encode(make("mov reg64, imm64", register, value))

    def exists(self, register: Register, features: frozenset[str]) -> bool:
        if register.file == VECTOR and register.bits < 512 and int(register.name[3:]) < 16:
            return register.bits == 128 or "avx" in features
        return register.file not in (VECTOR, PREDICATE) or "avx512f" in features

    def relocate(self, section: bytearray, offset: int, kind: int, address: int, value: int) -> None:
        if kind in _RELATIVE_BYTES or kind == _THREAD_OFFSET_SLOT:
            size, value = _RELATIVE_BYTES.get(kind, 4), value - address
        else:
            size = _ABSOLUTE_BYTES.get(kind, 0)
        if offset + size <= len(section):
            section[offset : offset + size] = (value % (1 << 8 * size)).to_bytes(size, "little")

    def idle_operands(self, instruction: Instruction) -> frozenset[str]:
        form = instruction.form
        if not _may_cancel(form):
            return _NONE
        names = [operand.name for operand in form.operands if operand.explicit and operand.reads]
        first, *others = map(instruction.value, names)
        # A write to 8 or 16 bits keeps the rest of the register.
        cancels = isinstance(first, Register) and first.bits >= 32 and others == [first]
        return frozenset(names if cancels else ())

    def unset_units(self, code: Sequence[Instruction]) -> int:
        """Code that starts with an x87 push may want all of the stack, and each push renames the rest."""
        for instruction in code:
            if _is_x87(instruction.form):
                is_push = not any(register.file == X87 for register in instruction.reads())
                return units_of(STACK.registers) if is_push else 0
        return 0


def create(target: Target) -> UserCode:
    return UserCode(X86Source(), X86Code(), X86System())
