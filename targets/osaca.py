"""How OSACA's machine models describe the operands of each ISA that it knows."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from opbench.targets.errors import InputError

_Operand = dict[str, str | bool | None]

_IMMEDIATE: _Operand = {"class": "immediate", "imd": "int"}
_IDENTIFIER: _Operand = {"class": "identifier"}
_ANY_ADDRESS: _Operand = {"class": "memory", "base": "*", "offset": "*", "index": "*", "scale": "*"}
_X86_FIXED_BITS = {"al": 8, "cl": 8, "ax": 16, "dx": 16, "eax": 32, "rax": 64}

# OSACA knows AT&T's mnemonics only by dropping one letter for the size, and no other name for a condition.
_X86_ALIASES = {
    "movzx": ("movzb", "movzw"), "movsx": ("movsb", "movsw"), "movsxd": ("movsl",),
    "cwde": ("cwtl",), "cdqe": ("cltq",), "cdq": ("cltd",), "cqo": ("cqto",), "shl": ("sal",),
    **{
        f"{stem}{condition}": tuple(stem + other for other in others)
        for stem in ("j", "set", "cmov")
        for condition, *others in (("e", "z"), ("ne", "nz"), ("b", "c"), ("ae", "nb", "nc"))
    },
}  # fmt: skip

# OSACA's codes for archspec's cores.
_X86_CODES = {
    "sandybridge": "SNB", "ivybridge": "IVB", "haswell": "HSW", "broadwell": "BDW", "skylake_avx512": "SKX",
    "cascadelake": "CSX", "icelake": "ICX", "zen": "ZEN1", "zen2": "ZEN2", "zen3": "ZEN3", "zen4": "ZEN4",
}  # fmt: skip
_AARCH64_CODES = {"thunderx2": "TX2", "neoverse_n1": "N1", "a64fx": "A64FX", "cortex_a72": "A72", "m1": "M1"}


class Shape(NamedTuple):
    mnemonic: str
    operands: list[_Operand]
    rank: int = 0
    """Of the forms that OSACA cannot tell apart, the one with the highest rank stands for all."""
    aliases: tuple[str, ...] = ()


class Notation(NamedTuple):
    isa: str
    shape_of: Callable[[str, str], Shape | None]
    """Takes a form's name and its example. Gives None if OSACA has no way to describe it."""
    codes: Mapping[str, str]
    default_code: str
    """OSACA loads a model only under one of its own codes, so a core that has none borrows this one."""
    register_types: tuple[str, ...]
    load: str
    """Matches the mnemonics of plain loads, and `store` those of plain stores."""
    store: str
    destination: int
    """Where a load's destination stands among its two operands."""

    def code_of(self, core: str) -> str:
        return self.codes.get(core, self.default_code)

    def is_load(self, entry: Mapping[str, Any]) -> bool:
        return bool(re.fullmatch(self.load, entry["name"])) and _has_register_and_memory(
            entry, self.destination
        )

    def is_store(self, entry: Mapping[str, Any]) -> bool:
        return bool(re.fullmatch(self.store, entry["name"])) and _has_register_and_memory(entry, 0)

    def register_type(self, load: Mapping[str, Any]) -> str:
        register = load["operands"][self.destination]
        return str(register.get("name") or register["prefix"])


def _has_register_and_memory(entry: Mapping[str, Any], register: int) -> bool:
    classes = [operand["class"] for operand in entry["operands"]]
    return sorted(classes) == ["memory", "register"] and classes[register] == "register"


def notation_of(target: str) -> Notation:
    moves = "mov|movq|v?mov[au]ps"
    known = {
        "x86-64": Notation(
            "x86", _x86_shape, _X86_CODES, "SPR", ("gpr", "mm", "xmm", "ymm", "zmm"), moves, moves, 1
        ),
        "aarch64": Notation(
            "AArch64", _aarch64_shape, _AARCH64_CODES, "V2", tuple("wxbhsdqvzp"), "ldr", "str", 0
        ),
    }
    if target not in known:
        raise InputError(f"OSACA has models only for {' and '.join(known)}, and this run is of {target!r}")
    return known[target]


def _x86_shape(form: str, _example: str) -> Shape | None:
    mnemonic, _, rest = form.partition(" ")
    if mnemonic in ("lock", "rep", "repe", "repne") or "{" in form:
        return None
    labels = rest.split(", ") if rest else []
    operands = [operand for label in labels if (operand := _x86_operand(label))]
    if len(operands) < len(labels):
        return None
    widths = (int(size[1]) for label in labels if (size := re.fullmatch(r"(?:reg|mem)(\d{1,4})", label)))
    # Its models list operands in AT&T order.
    return Shape(mnemonic, operands[::-1], sum(widths), _X86_ALIASES.get(mnemonic, ()))


def _x86_operand(label: str) -> _Operand | None:
    if re.fullmatch(r"reg\d+", label) or label in _X86_FIXED_BITS:
        return {"class": "register", "name": "gpr"}
    if label in ("mm", "xmm", "ymm", "zmm", "k"):
        return {"class": "register", "name": label}
    if re.fullmatch(r"imm\d+|1", label):
        return _IMMEDIATE
    if re.fullmatch(r"mem\d*|vm\d+[xyz]", label):
        return _ANY_ADDRESS
    return _IDENTIFIER if label.startswith("rel") else None


def _aarch64_shape(_form: str, example: str) -> Shape | None:
    mnemonic, *rest = example.lower().split(maxsplit=1) or [""]
    # A shift or an extension belongs to the operand before it, and the members of a list stand alone.
    text, modifiers = re.subn(r",\s*(lsl|lsr|asr|ror|msl|[su]xt[bhwx]|mul vl)\b[^,\]]*", "", "".join(rest))
    parts = re.findall(r"(?<![\w}])\[[^\]]*\].*|[^\s,{}]+", text)
    operands = [operand for part in parts if (operand := _aarch64_operand(part))]
    if not mnemonic or len(operands) < len(parts):
        return None
    # Nor does it tell `.2s` from `.4s`.
    lanes = sum(map(int, re.findall(r"\.(\d{1,2})[bhsd]", text)))
    return Shape(mnemonic, operands, lanes - 100 * modifiers)


def _aarch64_operand(text: str) -> _Operand | None:
    if text.startswith("["):
        address, _, after = text.partition("]")
        index = re.search(r",\s*([xwz])\w", address)
        return _ANY_ADDRESS | {
            "index": index[1] if index else None,
            "pre_indexed": after.startswith("!"),
            "post_indexed": after.startswith(","),
        }
    register = re.fullmatch(r"([bhsdqvwxzp])(?:\d+|zr)(?:\.\d*([bhsdq]))?(?:\[\d+\]|/[zm])?", text)
    if register:
        return {"class": "register", "prefix": register[1], **({"shape": register[2]} if register[2] else {})}
    if re.fullmatch(r"#?-?(0x[\da-f]+|\d+)", text):
        return _IMMEDIATE
    if re.fullmatch(r"#?-?\d+\.[\de+-]+", text):
        return {"class": "immediate", "imd": "*"}
    if re.fullmatch(r"eq|ne|hs|lo|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le", text):
        return {"class": "condition", "ccode": "*"}
    return None
