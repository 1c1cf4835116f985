"""Spells a predicate of the parent's for the new file."""

import re

from opbench.bench.llvm.new_model.naming import Names
from opbench.bench.llvm.patch.layout import Layout
from opbench.bench.llvm.source_model import SourceModel
from opbench.targets.errors import OpbenchError

_ARGUMENTS = {
    **dict.fromkeys(("MCSchedPredicate", "CheckNot"), ("Pred",)),
    **dict.fromkeys(("CheckAll", "CheckAny"), ("Predicates",)),
    **dict.fromkeys(("CheckOpcode", "CheckPseudo"), ("ValidOpcodes",)),
    **dict.fromkeys(("CheckIsRegOperand", "CheckIsImmOperand", "CheckIsVRegOperand"), ("OpIndex",)),
    **dict.fromkeys(("CheckZeroOperand", "CheckInvalidRegOperand"), ("OpIndex",)),
    "CheckImmOperand": ("OpIndex", "ImmVal"),
    "CheckImmOperand_s": ("OpIndex", "ImmVal"),
    "CheckRegOperand": ("OpIndex", "Reg"),
    "CheckSameRegOperand": ("FirstIndex", "SecondIndex"),
    "CheckNumOperands": ("NumOps",),
}
"""The fields that each class takes as its arguments. llvm-tblgen's dump has only the fields."""


class Predicates:
    def __init__(self, parent: SourceModel, names: Names) -> None:
        self._records, self._names = parent.schedule.records, names
        self._layout = Layout(parent.checkout, parent.schedule)
        self._home = self._records.place(parent.schedule.model).file
        self._copies: dict[str, str] = {}
        self._unwritten: list[str] = []

    def spelled(self, name: str) -> str:
        record = self._records[name]
        if not record["!anonymous"]:
            return self._copied(name)
        kind = record["!superclasses"][-1]
        if kind == "SchedPredicate":
            return f"{kind}<[{{{record['Predicate']}}}]>"
        if kind not in _ARGUMENTS or record.get("FunctionMapper"):
            file, line = self._records.place(name)
            raise OpbenchError(f"cannot copy the {kind} of {file}:{line}. Give it a name there, with `def`")
        return f"{kind}<{', '.join(self._value(field, record[field]) for field in _ARGUMENTS[kind])}>"

    def _value(self, field: str, value: object) -> str:
        if isinstance(value, list):
            return f"[{', '.join(self._value(field, item) for item in value)}]"
        if field.startswith("Pred"):
            return self.spelled(str(value))
        return f'"{value}"' if field == "ImmVal" and isinstance(value, str) else str(value)

    def _copied(self, name: str) -> str:
        """One that the parent's file defines gets a copy, so that neither file needs the other."""
        file, line = self._records.place(name)
        statement = self._layout.file(file).statement_at(line) if file == self._home else None
        if statement and name not in self._copies and statement.parent != "TIIPredicate":
            self._copies[name] = self._names.free(self._names.inherited(name))
            text = re.sub(r"\w+", lambda word: self._word(word[0]), statement.file[statement.span])
            self._unwritten.append(f"// Inherited.\n{text}")
        return self._copies.get(name, name)

    def _word(self, word: str) -> str:
        is_predicate = any(word in self._records.of(x) for x in ("MCInstPredicate", "SchedPredicateBase"))
        return self._copied(word) if is_predicate else word

    def definitions(self) -> list[str]:
        """Of the copies since the last call."""
        found, self._unwritten = self._unwritten, []
        return found

    def same_register(self, first: int, second: int) -> str:
        for name, record in self._records.of("MCInstPredicate").items():
            is_general = not record["!anonymous"] and "Predicates" in self._records.place(name).file
            if is_general and (record.get("FirstIndex"), record.get("SecondIndex")) == (first, second):
                return name
        return f"CheckSameRegOperand<{first}, {second}>"
