"""What a form's name says, for those who have a run but perhaps not its ISA's model."""

import re

PREFIXES = ("{evex}", "{vex}", "data16", "addr32", "rex64", "lock", "rep", "repe", "repne")
"""The words that may stand before a mnemonic. Only x86-64 has any."""

# x86-64's plain, gathered and absolute addresses; AArch64's brackets; RISC-V's parentheses.
_MEMORY = re.compile(r"\b(mem\d*|vm\d\d[xyz]|moffs\d+)\b|(^|\s)\[|\(reg\d*\)")


def split_name(form: str) -> tuple[str, str]:
    """The mnemonic without its prefixes, and the operands."""
    words = form.split(" ")
    at = next((at for at, word in enumerate(words) if word not in PREFIXES), 0)
    return words[at], " ".join(words[at + 1 :])


def has_memory(operands: str) -> bool:
    return _MEMORY.search(operands) is not None
