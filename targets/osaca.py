"""How OSACA's machine models describe the operands of each ISA that it knows."""

import re
from collections.abc import Callable
from typing import NamedTuple

from opbench.targets.errors import InputError

_Operand = dict[str, str | bool | None]

_IMMEDIATE: _Operand = {"class": "immediate", "imd": "int"}
_IDENTIFIER: _Operand = {"class": "identifier"}
_ANY_ADDRESS: _Operand = {"class": "memory", "base": "*", "offset": "*", "index": "*", "scale": "*"}
_X86_FIXED_BITS = {"al": 8, "cl": 8, "ax": 16, "dx": 16, "eax": 32, "rax": 64}


class Shape(NamedTuple):
    mnemonic: str
    operands: list[_Operand]
    rank: int = 0
    """Of the forms that OSACA cannot tell apart, the one with the highest rank stands for all."""


class Notation(NamedTuple):
    isa: str
    shape_of: Callable[[str, str], Shape | None]
    """Takes a form's name and its example. Gives None if OSACA has no way to describe it."""


def notation_of(target: str) -> Notation:
    known = {"x86-64": Notation("x86", _x86_shape), "aarch64": Notation("AArch64", _aarch64_shape)}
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
    return Shape(mnemonic, operands[::-1], sum(widths))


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
