"""Where each register lies in the block that the timing loop loads and saves, and the code that does so."""

from collections.abc import Mapping

from opbench.targets.aarch64.build import FFR, REGISTERS, SP, XZR, P, Q, X, Z, make, members
from opbench.targets.harness import Drift
from opbench.targets.model import Instruction
from opbench.targets.registers import GENERAL, PREDICATE, VECTOR, Register
from opbench.targets.values import ONES, Content, filled

GENERALS = [register for register in X.registers if register is not XZR]
STACK_POINTER = 8 * len(GENERALS)
CONTROLS = {name: STACK_POINTER + 8 * place for place, name in enumerate(("nzcv", "fpsr", "fpcr"), 1)}
_CALLEE_SAVED = [*(("reg64", x) for x in GENERALS[18:]), *(("d", q) for q in Q.registers[8:16])]
CALLEE_SAVED_BYTES = 8 * len(_CALLEE_SAVED)
_VECTORS = 512
_NEON_BYTES = 16
_UNDERFLOW, _INPUT_DENORMAL = 0x08, 0x80
DRIFT_FLAGS = ((CONTROLS["fpsr"], _UNDERFLOW | _INPUT_DENORMAL, Drift.DENORMAL),)


class StateLayout:
    """The general registers, sp and the control registers; then the vectors, the predicates and FFR."""

    def __init__(self, vector_bits: int | None) -> None:
        self._is_scalable = vector_bits is not None
        self._vector_bytes = vector_bits // 8 if vector_bits else _NEON_BYTES
        self._predicate_bytes = self._vector_bytes // 8
        self._predicates = _VECTORS + len(Z.registers) * self._vector_bytes
        self.size = self._predicates + (len(P.registers) + 1) * self._predicate_bytes

    def _pieces(self, register: Register) -> list[tuple[int, int]]:
        """The offset and size of each member. One that this CPU lacks has none."""
        if register.name in CONTROLS:
            return [(CONTROLS[register.name], 4)]
        if register is FFR:
            return [(self.size - self._predicate_bytes, self._predicate_bytes)]
        wholes = members(register)
        size = register.bits // 8 // len(wholes)
        if register.file == GENERAL:
            return [
                (STACK_POINTER if x is SP else 8 * GENERALS.index(x), size) for x in wholes if x is not XZR
            ]
        if register.file == VECTOR:
            size = self._vector_bytes if wholes[0] in Z.registers else size
            return [(_VECTORS + int(whole.name[1:]) * self._vector_bytes, size) for whole in wholes]
        if register.file == PREDICATE:
            size = self._predicate_bytes
            return [(self._predicates + P.registers.index(whole) * size, size) for whole in wholes]
        return []

    def pack(self, contents: Mapping[Register, Content]) -> bytes:
        """An FPCR of zero rounds to nearest, and does not flush denormals to zero."""
        state = bytearray(self.size)
        for register, content in {FFR: ONES, **contents}.items():
            for offset, size in self._pieces(register):
                state[offset : offset + size] = filled(content, size)
        return bytes(state)

    def content_of(self, register: Register, state: bytes) -> bytes:
        return b"".join(state[offset : offset + size] for offset, size in self._pieces(register))

    def move_vectors(self, verb: str, block: Register, spare: Register) -> list[Instruction]:
        """`verb` is `ldr` or `str`, and `block` points at the state."""
        code = [make("add reg64, reg64, imm", spare, block, _VECTORS)]
        if not self._is_scalable:
            name = f"{verb} q, [reg64, imm]"
            return code + [make(name, q, spare, _NEON_BYTES * place) for place, q in enumerate(Q.registers)]
        code += [make(f"{verb} z, [reg64, imm, mul vl]", z, spare, n) for n, z in enumerate(Z.registers)]
        code += [make("addvl reg64, reg64, imm", spare, spare, len(Z.registers) // 2)] * 2
        name, first = f"{verb} p, [reg64, imm, mul vl]", REGISTERS["p0"]
        predicates = [make(name, p, spare, place) for place, p in enumerate(P.registers)]
        ffr = make(name, first, spare, len(P.registers))
        if verb == "ldr":
            return [*code, ffr, make("wrffr p.b", first), *predicates]
        return [*code, *predicates, make("rdffr p.b", first), ffr]


def move_callee_saved(verb: str, base: Register, offset: int) -> list[Instruction]:
    """The registers that a function must leave as it found them. `verb` is `ldr` or `str`."""
    places = enumerate(_CALLEE_SAVED)
    return [make(f"{verb} {kind}, [reg64, imm]", x, base, offset + 8 * i) for i, (kind, x) in places]
