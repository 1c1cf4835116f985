"""Asks llvm-mc what the bytes of examples are to LLVM: their text, opcode and operands."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from opbench.bench.llvm.tools import run_tool
from opbench.targets.llvm.backends import Backend
from opbench.targets.target import Dialect

_INSTRUCTION = re.compile(r"^\t(\S.*?)\s*(?:#|//) <MCInst #\d+ (\w+)(.*(?:\n .*)*)", re.MULTILINE)
_OPERAND = re.compile(r"<MCOperand (\w+):([^>]*)>")
_HEX = re.compile(r"(?:[0-9a-fA-F]{2}){1,16}")


@dataclass(frozen=True, slots=True)
class McInst:
    opcode: str
    operands: tuple[str | int | None, ...] = ()
    """A register's name, which is a number before LLVM 20 and empty for none; an immediate; or None."""
    text: str = ""
    """In LLVM's default syntax."""


def disassemble(
    program: str, dialect: Dialect, backend: Backend, codes: Mapping[str, str]
) -> dict[str, McInst]:
    """Of the named pieces of hex, those that are one instruction to this llvm-mc."""
    wanted = {
        name: code for name, code in codes.items() if _HEX.fullmatch(code) and code != backend.separator
    }
    pieces = [*backend.register_probes.values(), *wanted.values()]
    # Brackets keep a piece that it does not know from running on into the next.
    source = "".join(f"[{_bytes(code)}]\n[{_bytes(backend.separator)}]\n" for code in pieces)
    options = [f"-triple={dialect.triple}", f"-mattr={dialect.features}", "-disassemble", "-show-inst"]
    found: list[list[McInst]] = [[]]
    for text, opcode, operands in _INSTRUCTION.findall(run_tool(program, options, source).stdout):
        if opcode == backend.separator_opcode:
            found.append([])
        else:
            found[-1].append(McInst(opcode, _operands(operands), " ".join(text.split())))
    if len(found) != len(pieces) + 1:
        return {}
    probed = zip(backend.register_probes, found, strict=False)
    names = {probe[0].operands[0]: name for name, probe in probed if probe}
    return {
        name: replace(one[0], operands=tuple(names.get(operand, operand) for operand in one[0].operands))
        for name, one in zip(wanted, found[len(backend.register_probes) :], strict=False)
        if len(one) == 1
    }


def _bytes(code: str) -> str:
    return " ".join(f"0x{byte:02x}" for byte in bytes.fromhex(code))


def _operands(text: str) -> tuple[str | int | None, ...]:
    return tuple(
        ("" if value == "0" else value) if kind == "Reg" else int(value) if kind == "Imm" else None
        for kind, value in _OPERAND.findall(text)
    )
