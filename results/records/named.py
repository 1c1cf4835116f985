"""Finds the forms of a run that a user names."""

from collections.abc import Iterable, Mapping, Sequence

from opbench.targets import registry
from opbench.targets.errors import OpbenchError
from opbench.targets.naming import ListedNames


def named_in(
    target: str, opcodes: Mapping[str, str | None], what: Iterable[str], owner: str = "the run has no"
) -> set[str]:
    """Of the forms in `opcodes`, those that any of `what` names. A name that finds none is an error."""
    names = _RunNames(target, opcodes)
    return {form for one in what for form in names.require(one, f"{owner} form that matches")}


class _RunNames(ListedNames):
    def find(self, what: str) -> Sequence[str]:
        return super().find(what) or self._by_model(what.strip())

    def _by_model(self, what: str) -> list[str]:
        """Only the ISA's model knows its rarer aliases, and the opcodes that a run does not record."""
        try:
            model = registry.load(self.target)
        except OpbenchError:
            return []  # The run is of an ISA that has no model on this host.
        instruction = model.read(what)
        forms = model.forms_of(what.lower()) or model.forms_of_llvm_opcode(what)
        return [
            name
            for form in ([instruction.form] if instruction else forms)
            for name in self.of_name(form.name)
        ]
