"""Assembles snippets for this host, and packs the registers that they start with."""

from collections.abc import Callable, Sequence

from opbench.snippets.assembler import Assembler
from opbench.snippets.compiled import Code
from opbench.snippets.dataflow import usage
from opbench.snippets.listing import listing_body
from opbench.snippets.snippet import NoSnippetError, Snippet
from opbench.targets.harness import Harness
from opbench.targets.model import Instruction, Kind
from opbench.targets.target import Target, unmet

_KEPT_INSTRUCTIONS = 10_000


class Compiler:
    def __init__(self, target: Target, harness: Harness, defer: Callable[[], None] = lambda: None) -> None:
        """`defer` lets others ask for code too, since the assembler is faster with many lines at once."""
        self.target, self.harness, self._defer = target, harness, defer
        self.assembler = Assembler(target)
        self._wanted: list[Instruction] = []

    def close(self) -> None:
        self.assembler.close()

    def prepare(self, instructions: Sequence[Instruction]) -> None:
        self._wanted += instructions
        self._defer()
        if self._wanted:
            wanted, self._wanted = self._wanted, []
            self.assembler.forget(_KEPT_INSTRUCTIONS)
            self.assembler.prepare(wanted)

    def compile(self, snippet: Snippet) -> Code:
        """Raises NoSnippetError. It is faster after `prepare`."""
        forms = {instruction.form for instruction in snippet.code}
        for form in forms:
            if missing := unmet(form.features, self.harness.features):
                raise NoSnippetError(f"it needs {form.name}, and this CPU lacks {missing[0]}")
        touched, live = usage(snippet.code)
        block, lines = self.assembler.listed(snippet.code)
        return Code(
            block=block,
            instructions=len(snippet.code),
            instances=snippet.instances,
            touched_units=f"{touched:x}",
            live_units=f"{live:x}",
            state=self.harness.pack_state(snippet.contents).rstrip(b"\0"),
            memory=snippet.memory,
            has_stores=any(x.kind is Kind.MEMORY and x.writes for form in forms for x in form.operands),
            strategy=snippet.strategy,
            listing=listing_body(self.target.dialect, snippet, touched, lines),
        )
