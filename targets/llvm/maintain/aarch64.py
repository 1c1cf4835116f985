"""What LLVM's records and printer leave out of AArch64's model."""

import re
from collections.abc import Callable, Iterator, Sequence

from opbench.targets.llvm.maintain.llvm import Setup
from opbench.targets.llvm.maintain.records import Opcode
from opbench.targets.llvm.maintain.syntax import Hole, Slot, Syntax, joined

SETUP = Setup("aarch64-linux-gnu", "+all")

# The printer always writes these as an alias, with operands that it has worked out in C++.
WRITTEN_OUT = re.compile(r"[SU]?BFM[WX]ri|MOV[ZN][WX]i")
# Without its aliases, the printer writes an index that is not scaled as if it were.
NEEDS_ALIASES = re.compile(r".*ro[WX]")

_HINTS = {"nop": 0, "yield": 1, "sev": 4, "sevl": 5, "csdb": 20, "bti": 32}
# Those that a user process may read, with whether it may write them too.
_SYSTEM_REGISTERS = {
    "nzcv": (0x5A10, True),
    "fpcr": (0x5A20, True),
    "fpsr": (0x5A21, True),
    "tpidr_el0": (0x5E82, False),
    "cntvct_el0": (0x5F02, False),
    "cntfrq_el0": (0x5F00, False),
    "dczid_el0": (0x5807, False),
}
_ATOMIC = re.compile(r"cas.*|swp.*|rcw.*|(ld|st)(add|clr|eor|set|[su]max|[su]min).*|cpyf?[pme].*")
_PAIR = re.compile(r"(ld|st)(n|[al]?x|iap|il|g)?p|(cas|swp|ldclr|ldset|rcws?(cas|swp|clr|set))p(a|al|l)?")
_BITS = {"b": 8, "h": 16, "s": 32, "w": 32, "d": 64, "q": 128, "reg32": 32, "reg64": 64}


def _register(operands: tuple[int, ...], size: int, shift: int) -> Slot:
    names = [f"W{n}" for n in range(31)] if size == 32 else [*(f"X{n}" for n in range(29)), "FP", "LR"]
    letter = "w" if size == 32 else "x"
    spellings = (*(f"{letter}{n}" for n in range(31)), f"{letter}zr")
    codes = tuple(number << shift for number in range(32))
    return Slot(operands, (*names, f"{letter.upper()}ZR"), True, (spellings,), codes, mask=31 << shift)


def _number(operand: int, values: range, mask: int, code: Callable[[int], int]) -> Slot:
    return Slot((operand,), tuple(values), False, codes=tuple(map(code, values)), mask=mask)


def _syntax(text: str, word: int, slots: Sequence[Slot], alias: bool = True) -> Syntax:
    """`%` in the text stands for the next slot."""
    first, *rest = text.split("%")
    parts = [first, *(part for place, after in enumerate(rest) for part in (Hole(place), after))]
    return Syntax(joined(parts), tuple(slots), word=word, setup=SETUP, alias=alias)


def _bit_fields(opcode: Opcode) -> Iterator[Syntax]:
    sign, size = opcode.name.partition("BFM")[0].lower(), 32 if "W" in opcode.name else 64
    word, top, half = opcode.fixed_bits, size - 1, size // 2
    source = 1 if sign else 2
    destination = _register((0,), size, 0)
    both = (destination, _register((source,), size, 5))
    rotate, last = top << 16, top << 10

    def immr(values: range, code: Callable[[int], int], mask: int = rotate) -> Slot:
        return _number(source + 1, values, mask, code)

    def imms(values: range, code: Callable[[int], int]) -> Slot:
        return _number(source + 2, values, last, code)

    raw = (immr(range(size), lambda n: n << 16), imms(range(size), lambda n: n << 10))
    yield _syntax(f"{sign}bfm %, %, #%, #%", word, (*both, *raw), alias=False)
    # A field must end within the register. These ranges are those in which any pair is legal.
    width = imms(range(1, half + 1), lambda n: n - 1 << 10)
    extract_at = immr(range(half), lambda n: n << 16 | n << 10)
    insert_at = immr(range(1, half), lambda n: size - n << 16)
    yield _syntax(
        f"{sign}bfx %, %, #%, #%" if sign else "bfxil %, %, #%, #%", word, (*both, extract_at, width)
    )
    yield _syntax(f"{sign}bfiz %, %, #%, #%" if sign else "bfi %, %, #%, #%", word, (*both, insert_at, width))
    if not sign:
        yield _syntax("bfc %, #%, #%", word | 31 << 5, (destination, insert_at, width))
        return
    yield _syntax(f"{'asr' if sign == 's' else 'lsr'} %, %, #%", word | last, (*both, raw[0]))
    if sign == "u":
        left = immr(range(1, size), lambda n: size - n << 16 | top - n << 10, rotate | last)
        yield _syntax("lsl %, %, #%", word, (*both, left))
    for letter in "bhw":
        if _BITS[letter] < size and (sign == "s" or size == 32):
            narrow = _register((source,), 32, 5)
            yield _syntax(f"{sign}xt{letter} %, %", word | _BITS[letter] - 1 << 10, (destination, narrow))


def _wide_moves(opcode: Opcode) -> Iterator[Syntax]:
    size, word = 32 if "W" in opcode.name else 64, opcode.fixed_bits
    bits = tuple(1 << place for place in range(5, 21))
    slots = (_register((0,), size, 0), Slot((1,), range(1 << 16), False, bits=bits, mask=sum(bits)))
    yield _syntax(f"{opcode.mnemonic} %, #%", word, slots, alias=False)
    shift = _number(2, range(16, size, 16), 3 << 21, lambda n: n // 16 << 21)
    yield _syntax(f"{opcode.mnemonic} %, #%, lsl #%", word, (*slots, shift), alias=False)
    if opcode.mnemonic == "movz":
        yield _syntax("mov %, #%", word, slots)


def written_forms(opcode: Opcode) -> Iterator[Syntax]:
    """The forms of an opcode that cannot be learnt from the printer."""
    if WRITTEN_OUT.fullmatch(opcode.name):
        yield from _bit_fields(opcode) if "BFM" in opcode.name else _wide_moves(opcode)
    elif opcode.name == "HINT":
        yield from (_syntax(name, opcode.fixed_bits | number << 5, ()) for name, number in _HINTS.items())
    elif opcode.name in ("MRS", "MSR"):
        reads = opcode.name == "MRS"
        for name, (number, writable) in _SYSTEM_REGISTERS.items():
            if reads or writable:
                text = f"mrs %, {name}" if reads else f"msr {name}, %"
                word = opcode.fixed_bits | 1 << 20 | number << 5
                yield _syntax(text, word, (_register((0 if reads else 1,), 64, 0),))


def is_privileged(opcode: Opcode, syntax: Syntax) -> bool:
    """Nearly all system registers are the kernel's. Those that are not have forms of their own."""
    return opcode.mnemonic in ("mrs", "msr") and not syntax.alias


def access(mnemonic: str) -> str:
    """LLVM marks an ordered load as a store too, so the mnemonic is the better guide."""
    if _ATOMIC.fullmatch(mnemonic):
        return "rw"
    if re.fullmatch(r"st.*|gcsstt?r|setg?[pme]t?n?", mnemonic):
        return "w"
    return "r" if mnemonic.startswith("ld") else ""


def access_bits(name: str) -> int:
    """From a form's name. Where the size follows the vector length, it is the least that it can be."""
    mnemonic, _, rest = name.partition(" ")
    data = re.split(r"(?:^|, )\[", rest)[0]
    if broadcast := re.fullmatch(r"ld1r(q|o|s?)([bhwd])", mnemonic):
        return {"q": 128, "o": 256}.get(broadcast[1], _BITS[broadcast[2]])
    if "za" not in data and (vectors := re.findall(r"\bz\.([bhsdq])", data)):
        return _scalable_bits(mnemonic, rest, vectors)
    if mnemonic in ("ldr", "str") and data in ("z", "p"):
        return 128 if data == "z" else 16
    if lists := re.findall(r"\bv\.(\d*)([bhsd])", data):
        whole = not mnemonic.endswith("r")
        return sum(_BITS[element] * (int(lanes or 1) if whole else 1) for lanes, element in lists)
    last = data.rpartition(" ")[2]
    if mnemonic.startswith(("ld64b", "st64b")):
        return 512
    if last not in _BITS or re.fullmatch(r"(ld|st)z?2?gm?|cpy.*|set.*", mnemonic):
        return 0
    if suffix := re.search(r"(?<!^ldra)([bh])$|s(w)$", mnemonic):
        return _BITS[suffix[1] or suffix[2]] * (2 if mnemonic == "ldpsw" else 1)
    return _BITS[last] * (2 if _PAIR.fullmatch(mnemonic) else 1)


def _scalable_bits(mnemonic: str, operands: str, vectors: list[str]) -> int:
    element = _BITS[mnemonic[-1]]
    if "z." in operands.rpartition("[")[2]:
        return element  # Each lane is an access of its own.
    count = len(vectors)
    if " - " in operands:  # Only the ends of a range are written.
        count = 3 if "3" in mnemonic else 4
    return count * element * 128 // _BITS[vectors[0]]


def element_bits(name: str) -> int | None:
    """The size of the floating-point numbers that a form reads; None if it is an integer form."""
    mnemonic, _, rest = name.partition(" ")
    if not re.match(r"f|[su]cvtf|bf(?!(m|i|c|xil)$)", mnemonic):
        return None
    sizes = re.findall(r"\b[vz]\.\d*([bhsd])\b|(?<![./\w])([bhsd])\b", rest)
    if not sizes or mnemonic[1:] == "cvtf":
        return 0
    bits = _BITS["".join(sizes[-1])]
    return bits if bits > 8 else 0
