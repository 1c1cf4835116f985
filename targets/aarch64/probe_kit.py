"""The AArch64 instructions of the probes."""

from collections.abc import Mapping, Sequence

from opbench.targets.aarch64 import sampling
from opbench.targets.aarch64.build import INSTRUCTION_BYTES, LINK, SP, P, Q, encode, make
from opbench.targets.aarch64.state import GENERALS
from opbench.targets.layout import LINE_BYTES
from opbench.targets.probe_kit import A, B, D, Pair, ProbeKit
from opbench.targets.registers import Register

# A function may change these, and `bare_frame` leaves them alone.
_R = [*GENERALS[3:7], GENERALS[1]]
_V = Q.registers
_ACCESSES = {1: "b reg32", 2: "h reg32", 4: " reg32", 8: " reg64", 16: " q"}
_NOT_TAKEN = "b.eq", "b.mi", "b.vs", "b.lt", "b.le"
"""After a small positive result, whatever the carry."""
_LINKS = {
    "integer add": "add",
    "integer multiply": "mul",
    "shuffle": "zip1",
    "float add": "fadd",
    "float multiply": "fmul",
}
_STACK_ALIGNMENT, _NOT_EQUAL, _ALL = 16, 1, 31


def _one(name: str, *operands: Register | int) -> bytes:
    return encode(make(name, *operands))


def _access(verb: str, register: Register, base: Register, offset: int, width: int) -> bytes:
    """The scaled form reaches far, and the other one every byte."""
    is_scaled = offset >= 0 and not offset % width
    return _one(f"{verb}{'r' if is_scaled else 'ur'}{_ACCESSES[width]}, [reg64, imm]", register, base, offset)


class Aarch64ProbeKit(ProbeKit):
    vector_widths, nop_lengths = (16,), (INSTRUCTION_BYTES,)
    back = _one("ret reg64", LINK)
    keep_link = _one("sub reg64, reg64, imm", SP, SP, _STACK_ALIGNMENT) + _access("st", LINK, SP, 0, 8)
    restore_link = _access("ld", LINK, SP, 0, 8) + _one("add reg64, reg64, imm", SP, SP, _STACK_ALIGNMENT)

    def __init__(self, features: frozenset[str]) -> None:
        self._has_aes = "aes" in features
        if "sve" in features:
            self.mask_writes = [_one("ptrue p.b, pattern", x, _ALL) for x in P.registers]

    def function(self, before: bytes, body: bytes, after: bytes) -> bytes:
        before = self.keep_link + before
        padded = before + self.nop(-len(before) % LINE_BYTES)
        return (
            padded + sampling.bare_frame(body).removesuffix(self.back) + after + self.restore_link + self.back
        )

    def constant(self, to: int, value: int) -> bytes:
        parts = (("movk reg64, imm, lsl imm", _R[to], value >> at & 0xFFFF, at) for at in (16, 32, 48))
        return _one("movz reg64, imm", _R[to], value & 0xFFFF) + b"".join(_one(*part) for part in parts)

    def load(self, to: int, base: int, offset: int = 0, width: int = 8) -> bytes:
        return _access("ld", _R[to], _R[base], offset, width)

    def store(self, source: int, base: int, offset: int = 0, width: int = 8) -> bytes:
        return _access("st", _R[source], _R[base], offset, width)

    def load_vector(self, to: int, base: int, offset: int, width: int) -> bytes:
        return _access("ld", _V[to], _R[base], offset, width)

    def store_vector(self, source: int, base: int, offset: int, width: int) -> bytes:
        return _access("st", _V[source], _R[base], offset, width)

    def add(self, to: int, first: int, second: int) -> bytes:
        return _one("add reg64, reg64, reg64", _R[to], _R[first], _R[second])

    def own_address(self, to: int) -> bytes:
        return _one("adrp reg64, imm", _R[to], 0)

    def multiply(self, to: int, by: int) -> bytes:
        return _one("mul reg64, reg64, reg64", _R[to], _R[to], _R[by])

    def divisions(self, to: int, by: int, count: int) -> bytes:
        return _one("udiv reg64, reg64, reg64", _R[to], _R[to], _R[by]) * count

    def bit_and(self, to: int, mask: int) -> bytes:
        return _one("and reg64, reg64, reg64", _R[to], _R[to], _R[mask])

    def compare(self, first: int, second: int) -> bytes:
        return _one("cmp reg64, reg64", _R[first], _R[second])

    def to_vector(self, to: int, source: int) -> bytes:
        return _one("fmov d, reg64", _V[to], _R[source])

    def from_vector(self, to: int, source: int) -> bytes:
        return _one("fmov reg64, d", _R[to], _V[source])

    def root(self, to: int, source: int) -> bytes:
        return _one("fsqrt d, d", _V[to], _V[source])

    def vector_operation(self, to: int, source: int) -> bytes:
        return _one("add v.4s, v.4s, v.4s", _V[to], _V[source], _V[source])

    def nop(self, length: int) -> bytes:
        return _one("nop") * (length // INSTRUCTION_BYTES)

    def jump(self, distance: int) -> bytes:
        return _one("b imm", distance)

    def call(self, distance: int) -> bytes:
        return _one("bl imm", distance)

    def branch_on_top_bit(self, bits: int) -> bytes:
        shift = _one("adds reg64, reg64, reg64", *[_R[bits]] * 3)
        return shift + _one("b.hs imm", 2 * INSTRUCTION_BYTES) + _one("nop")

    def pairs(self) -> Sequence[Pair]:
        a, b, d, nop = _R[A], _R[B], _R[D], _one("nop")
        firsts = {"cmp": self.compare(A, B), "tst": _one("tst reg64, reg64", a, a)}
        firsts |= {x: _one(f"{x} reg64, reg64, reg64", d, a, b) for x in ("adds", "subs")}
        firsts["ands"] = _one("ands reg64, reg64, reg64", d, a, a)
        pairs = [
            Pair(name, jump, (code, _one(f"{jump} imm", INSTRUCTION_BYTES)))
            for name, code in firsts.items()
            for jump in _NOT_TAKEN
        ]
        add = self.add(D, A, B)
        pairs += [
            Pair("add", "cbz", (add, _one("cbz reg64, imm", d, INSTRUCTION_BYTES))),
            Pair("cmp", "csel", (firsts["cmp"], _one("csel reg64, reg64, reg64, cond", d, a, b, _NOT_EQUAL))),
            Pair("cmp", "cset", (firsts["cmp"], _one("cset reg64, cond", d, _NOT_EQUAL))),
            Pair("adrp", "add", (_one("adrp reg64, imm", d, 0), _one("add reg64, reg64, imm", d, d, 8))),
            Pair("movz", "movk", (_one("movz reg64, imm", d, 1), _one("movk reg64, imm, lsl imm", d, 1, 16))),
            Pair("mov", "add", (_one("mov reg64, reg64", d, a), self.add(D, D, B))),
            Pair("nop", "nop", (nop, nop)),
            Pair("add", "nop", (add, nop)),
        ]
        if self._has_aes:
            rounds = _one("aese v.16b, v.16b", _V[4], _V[5]), _one("aesmc v.16b, v.16b", _V[4], _V[4])
            pairs.append(Pair("aese", "aesmc", rounds))
        return pairs

    def vector_links(self) -> Mapping[str, bytes]:
        return {kind: _one(f"{x} v.4s, v.4s, v.4s", _V[0], _V[0], _V[1]) for kind, x in _LINKS.items()}
