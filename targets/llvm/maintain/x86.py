"""Finds LLVM's opcodes for each x86-64 form, by disassembling an instance of each of its encodings."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator

from opbench.targets.llvm.maintain.llvm import Llvm, Setup
from opbench.targets.model import Form
from opbench.targets.x86_64.target import X86Target

_SETUP = Setup("x86_64-unknown-linux-gnu", "")
_LOCK_AND_REPEAT = b"\xf0\xf2\xf3"
_TWINS = re.compile(r"_(REV|Int|alt|NOREX|TC|DB)\b|_Int(?=k)")
"""Marks an opcode that has another's operands, in another encoding or for the code generator."""


def _encodings(target: X86Target, form: Form) -> Iterator[bytes]:
    if code := target.encode(target.sample(form)):
        yield code
        # LLVM may take these prefixes for instructions of their own.
        if form.name.startswith(("lock", "rep")):
            yield bytes(byte for at, byte in enumerate(code) if at > 1 or byte not in _LOCK_AND_REPEAT)


def _usual(form: Form, opcode: str, every: Container[str]) -> str:
    # `add reg64, reg64` is ADD64rr, whichever of its two encodings the instance had.
    names = [opcode.removesuffix("_REV"), opcode]
    if form.name.startswith("lock"):
        names = [f"LOCK_{opcode}", f"L{opcode.removesuffix('rm')}", *names]
    return next(name for name in names if name in every)


def make(llvm: Llvm) -> str:
    target, disassembler = X86Target(), llvm.disassembler(_SETUP)
    every = disassembler.memory_accesses()
    twins = defaultdict(list)
    for opcode in every:
        twins[_TWINS.sub("", opcode)].append(opcode)
    lines = []
    for form in target.forms:
        if found := next(filter(None, map(disassembler.disassemble, _encodings(target, form))), None):
            usual = _usual(form, found.opcode, every)
            opcodes = dict.fromkeys([usual, *twins[_TWINS.sub("", usual)]])
            lines.append("\t".join([form.name, *opcodes, ""]))
    return "\n".join(["", *lines, ""])
