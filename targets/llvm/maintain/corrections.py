"""Implicit registers that the architecture gives an instruction, where LLVM's records differ."""

import re
from dataclasses import replace

from opbench.targets.llvm.maintain.isas import Isa
from opbench.targets.llvm.maintain.records import Opcode
from opbench.targets.llvm.maintain.syntax import Syntax


def _aarch64(opcode: Opcode, text: str) -> Opcode:
    state = tuple(name for name in ("NZCV", "FPCR", "FPSR") if name.lower() in text)
    if opcode.name == "MRS":
        return replace(opcode, uses=state, defines=())
    if opcode.name == "MSR":
        return replace(opcode, defines=state)
    # Each of these leaves some flags as they were, or works from them.
    if re.fullmatch(r"cfinv|axflag|xaflag|rmif|setf(8|16)|cterm(eq|ne)", opcode.mnemonic):
        return replace(opcode, uses=("NZCV",), defines=("NZCV",))
    return opcode


def _arm(opcode: Opcode, text: str) -> Opcode:
    # With an S bit, it is that operand which says whether the flags are written.
    if any(operand.type == "cc_out" for operand in opcode.operands):
        opcode = replace(opcode, defines=tuple(name for name in opcode.defines if name != "CPSR"))
    return replace(opcode, uses=(*opcode.uses, "CPSR")) if "rrx" in text else opcode


def _riscv64(opcode: Opcode, text: str) -> Opcode:
    # LLVM has the mask of `vmerge` and `vadc` only as text.
    return replace(opcode, uses=(*opcode.uses, "V0")) if text.endswith(", v0") else opcode


_CORRECTIONS = {"aarch64": _aarch64, "arm": _arm, "riscv64": _riscv64}


def corrected(isa: Isa, opcode: Opcode, syntax: Syntax) -> Opcode:
    correct = _CORRECTIONS.get(isa.name)
    return (
        correct(opcode, "".join(part for part in syntax.parts if isinstance(part, str)))
        if correct
        else opcode
    )
