"""The x86-64 instructions of the probes."""

from collections.abc import Mapping, Sequence

from opbench.targets.idioms import Address
from opbench.targets.layout import LINE_BYTES
from opbench.targets.probe_kit import A, B, C, D, Pair, ProbeKit
from opbench.targets.registers import Register
from opbench.targets.x86_64 import padding, sampling
from opbench.targets.x86_64.build import make
from opbench.targets.x86_64.registers import REGISTERS
from opbench.targets.x86_64.sampling import encoded

# A function may change these, and `bare_frame` leaves them alone.
_NAMES = ("r8b r8w r8d r8", "r9b r9w r9d r9", "r10b r10w r10d r10", "cl cx ecx rcx", "sil si esi rsi")
_BY_WIDTH = [dict(zip((1, 2, 4, 8), map(REGISTERS.__getitem__, x.split()), strict=True)) for x in _NAMES]
_R = [sizes[8] for sizes in _BY_WIDTH]
_KINDS = {16: "xmm", 32: "ymm", 64: "zmm"}
_NOT_TAKEN = "jo", "jb", "je", "jbe", "js", "jp", "jl", "jle"
"""After a small positive result. Their opposites fuse as they do."""
_LINKS = {
    "integer add": "paddd",
    "integer multiply": "pmaddwd",
    "shuffle": "punpckldq",
    "float add": "addps",
    "float multiply": "mulps",
}
_NEAR_BYTES = 5


def _one(name: str, *operands: Register | int | Address) -> bytes:
    return encoded(make(name, *operands))


def _vector(number: int, width: int = 16) -> Register:
    return REGISTERS[f"{_KINDS[width]}{number}"]


class X86ProbeKit(ProbeKit):
    nop_lengths = 4, 8
    back = _one("ret")

    def __init__(self, features: frozenset[str]) -> None:
        self._v = "v" * ("avx" in features)
        self.vector_widths = [16, *[32] * ("avx" in features), *[64] * ("avx512f" in features)]
        if "avx512f" in features:
            masks = [REGISTERS[f"k{number}"] for number in range(8)]
            self.mask_writes = [_one("kxnorw k, k, k", x, *[masks[x is masks[0]]] * 2) for x in masks]

    def function(self, before: bytes, body: bytes, after: bytes) -> bytes:
        padded = before + self.nop(1) * (-len(before) % LINE_BYTES)
        clean = _one("vzeroupper") if self._v else b""
        return padded + sampling.bare_frame(body).removesuffix(self.back) + after + clean + self.back

    def constant(self, to: int, value: int) -> bytes:
        return _one("mov reg64, imm64", _R[to], value)

    def load(self, to: int, base: int, offset: int = 0, width: int = 8) -> bytes:
        size = max(width, 4)
        name = f"{'mov' if size == width else 'movzx'} reg{8 * size}, mem{8 * width}"
        return _one(name, _BY_WIDTH[to][size], Address(_R[base], offset))

    def store(self, source: int, base: int, offset: int = 0, width: int = 8) -> bytes:
        return _one(
            f"mov mem{8 * width}, reg{8 * width}", Address(_R[base], offset), _BY_WIDTH[source][width]
        )

    def load_vector(self, to: int, base: int, offset: int, width: int) -> bytes:
        name = f"{self._v}movups {_KINDS[width]}, mem{8 * width}"
        return _one(name, _vector(to, width), Address(_R[base], offset))

    def store_vector(self, source: int, base: int, offset: int, width: int) -> bytes:
        name = f"{self._v}movups mem{8 * width}, {_KINDS[width]}"
        return _one(name, Address(_R[base], offset), _vector(source, width))

    def add(self, to: int, first: int, second: int) -> bytes:
        return _one("lea reg64, mem", _R[to], Address(_R[first], 0, _R[second]))

    def own_address(self, to: int) -> bytes:
        return _one("lea reg64, mem", _R[to], Address(REGISTERS["rip"], 0))

    def multiply(self, to: int, by: int) -> bytes:
        return _one("imul reg64, reg64", _R[to], _R[by])

    def divisions(self, to: int, by: int, count: int) -> bytes:
        rax, edx = REGISTERS["rax"], REGISTERS["edx"]
        start = _one("mov reg64, reg64", rax, _R[to]) + _one("mov reg32, imm32", edx, 0)
        return start + _one("div reg64", _R[by]) * count + _one("mov reg64, reg64", _R[to], rax)

    def bit_and(self, to: int, mask: int) -> bytes:
        return _one("and reg64, reg64", _R[to], _R[mask])

    def compare(self, first: int, second: int) -> bytes:
        return _one("cmp reg64, reg64", _R[first], _R[second])

    def to_vector(self, to: int, source: int) -> bytes:
        return _one(f"{self._v}movq xmm, reg64", _vector(to), _R[source])

    def from_vector(self, to: int, source: int) -> bytes:
        return _one(f"{self._v}movq reg64, xmm", _R[to], _vector(source))

    def _binary(self, mnemonic: str, to: int, first: int, second: int) -> bytes:
        if self._v:
            return _one(f"v{mnemonic} xmm, xmm, xmm", *map(_vector, (to, first, second)))
        return _one(f"{mnemonic} xmm, xmm", _vector(to), _vector(second))

    def root(self, to: int, source: int) -> bytes:
        return self._binary("sqrtsd", to, source, source)

    def vector_operation(self, to: int, source: int) -> bytes:
        if self._v:
            return self._binary("paddd", to, source, source)
        return _one("pshufd xmm, xmm, imm8", _vector(to), _vector(source), 1)

    def nop(self, length: int) -> bytes:
        return encoded(*padding.nops(length))

    def jump(self, distance: int) -> bytes:
        return _one("jmp rel32", distance - _NEAR_BYTES)

    def call(self, distance: int) -> bytes:
        return _one("call rel32", distance - _NEAR_BYTES)

    def branch_on_top_bit(self, bits: int) -> bytes:
        return _one("add reg64, reg64", _R[bits], _R[bits]) + _one("jb rel8", 4) + self.nop(4)

    def pairs(self) -> Sequence[Pair]:
        firsts = {x: _one(f"{x} reg64, reg64", _R[A], _R[B]) for x in ("cmp", "add", "sub", "or", "xor")}
        firsts |= {x: _one(f"{x} reg64, reg64", _R[A], _R[A]) for x in ("test", "and")}
        firsts |= {x: _one(f"{x} reg64", _R[C]) for x in ("inc", "dec")}
        pairs = [
            Pair(name, jump, (code, _one(f"{jump} rel8", 0)))
            for name, code in firsts.items()
            for jump in _NOT_TAKEN
            if not (name in ("inc", "dec") and jump == "jp")  # A count's parity changes.
        ]
        move = _one("mov reg64, reg64", _R[D], _R[A])
        seconds = {x: _one(f"{x} reg64, reg64", _R[D], _R[B]) for x in ("add", "sub", "and", "or", "xor")}
        seconds |= {x: _one(f"{x} reg64, imm8", _R[D], 3) for x in ("shl", "shr", "sar")}
        seconds |= {x: _one(f"{x} reg64", _R[D]) for x in ("neg", "not", "inc", "dec")}
        pairs += [Pair("mov", name, (move, code)) for name, code in seconds.items()]
        nop = self.nop(1)
        return [*pairs, Pair("nop", "nop", (nop, nop)), Pair("add", "nop", (firsts["add"], nop))]

    def vector_links(self) -> Mapping[str, bytes]:
        return {kind: self._binary(mnemonic, 0, 0, 1) for kind, mnemonic in _LINKS.items()}
