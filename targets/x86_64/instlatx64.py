"""Reads the names in InstLatx64's dumps, such as `{EVEX} VPADDB zmm{k}{z}, zmm, zmm`, as our forms."""

import re

from opbench.targets.x86_64 import uops_info
from opbench.targets.x86_64.uops_info import Match

_NAME = re.compile(r"(?:\{(REX|VEX|EVEX|XOP)\} ?)?(LOCK )?([A-Z]\w*)(?: (.*))?")

# How an operand is written, and uops.info's way to write it. Digits after a register only tell two apart.
_OPERANDS = (
    (r"r(?:\d_)?8", "R8l"),
    (r"r(?:\d_)?(16|32|64)", r"R\1"),
    (r"([xyz])(?:m|mm)?\d?", r"\1MM"),
    (r"(mm|k)\d?", r"\1"),
    (r"i(?:m|mm)?(8|16|32|64)", r"I\1"),
    (r"\[(?:m|mem)(\d*)\]", r"M\1"),
    (r"\[([xyz])m(?:32|64)\]", r"VSIB_\1MM"),
    (r"(cl|al|ax|eax|rax|1)", r"\1"),
)


def match(feature: str, name: str) -> Match | None:
    """None for a row about two instructions, special values or a certain address, and for shortened ones."""
    found = _NAME.fullmatch(" ".join(name.split()))
    if not found or "APX" in feature:  # APX gives old instructions new encodings, which no form has.
        return None
    encoding, lock, mnemonic, rest = found.groups(default="")
    if "MOVNT" in mnemonic and rest.startswith("["):  # Such a row times the memory, and not the core.
        return None
    suffixes = ["LOCK"] if lock else []
    if mnemonic.startswith("V"):
        # Older dumps do not name the encoding.
        is_evex = encoding == "EVEX" if encoding else feature.startswith(("AVX512", "AVX10"))
        suffixes.append("EVEX" if is_evex else "VEX")
    operands = []
    for text in rest.replace(" ", "").split(",") if rest else ():
        plain, masked, zeroed = text.partition("{k}")
        spelled = (one.expand(other) for written, other in _OPERANDS if (one := re.fullmatch(written, plain)))
        operand = next(spelled, None)
        if not operand or zeroed not in ("", "{z}"):
            return None
        operands += [operand, "K"] if masked else [operand]
        suffixes += ["Z"] if zeroed else []
    title = "_".join([mnemonic, *suffixes])
    return uops_info.match(f"{title} ({', '.join(operands)})" if operands else title)


def has_distinct_registers(name: str) -> bool:
    """`XOR r1_32, r2_32` has, where `XOR r32, r32` has one register twice."""
    return bool(re.search(r"\b(r2_\d+|[xyz]?mm2|k2)\b", name))
