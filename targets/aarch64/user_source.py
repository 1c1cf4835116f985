"""AArch64 assembly as people and compilers write it. It has one syntax, and no immediate is cut to size."""

import re
from collections.abc import Iterator, Sequence

from opbench.targets.aarch64.build import FFR, REGISTERS, XZR
from opbench.targets.registers import FLAGS, GENERAL, PREDICATE, VECTOR, Register
from opbench.targets.user_code import SourceRules, Statement

_SYNTAXES = {"gnu": ".text"}
_OTHER_NAMES = {"fp": "x29", "lr": "x30"}
_LITERAL = re.compile(r"^((?:adrp?|ldr|ldrsw|prfm)\s+\w+,\s*)(?:0x)?[\da-f]+$")


class Aarch64Source(SourceRules):
    line_comment = r"//|^\s*#"  # Anywhere else, `#` starts an immediate.
    syntaxes = _SYNTAXES
    scratch_registers = (REGISTERS["x0"],)
    control_registers = frozenset({"fpcr", "fpsr", "vg", "xzr", "wzr"})
    branch = re.compile(r"(?:bl?|bc?\.\w+)\s+|cbn?z\s+\w+,\s*|tbn?z\s+\w+,\s*#?\w+,\s*")

    def likely_syntaxes(self, statements: Sequence[str]) -> Sequence[str]:
        return list(_SYNTAXES)

    def adapt(self, statements: Sequence[str], syntax: str) -> Iterator[Statement]:
        return map(Statement, statements)

    def from_disassembly(self, text: str, size: int | None, data: str) -> str:
        return _LITERAL.sub(rf"\1{data}", text)

    def register(self, name: str) -> Register | None:
        found = REGISTERS.get(re.sub(r"^v(?=\d+$)", "q", _OTHER_NAMES.get(name, name)))
        if not found or found.units == XZR.units:
            return None
        return found if found is FFR or found.file in (GENERAL, VECTOR, PREDICATE, FLAGS) else None
