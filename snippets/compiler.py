"""Assembles snippets for this host, and packs the registers that they start with."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from msgspec import msgpack

from opbench.snippets.assembler import Assembler
from opbench.snippets.compiled import Code
from opbench.snippets.dataflow import usage
from opbench.snippets.listing import listing_body
from opbench.snippets.snippet import NoSnippetError, Snippet
from opbench.targets.harness import Harness
from opbench.targets.model import Form, Instruction, Kind
from opbench.targets.target import Target, unmet

_KEPT_INSTRUCTIONS, _KEPT_STATES = 5000, 1024


class Compiler:
    def __init__(self, target: Target, harness: Harness, defer: Callable[[], None] = lambda: None) -> None:
        """`defer` lets others ask for code too, since the assembler is faster with many lines at once."""
        self.target, self.harness, self._defer = target, harness, defer
        self.assembler = Assembler(target)
        self._wanted: list[Instruction] = []
        self._stores = lru_cache(self._checked_stores)
        self.state = lru_cache(_KEPT_STATES)(self._state)

    def close(self) -> None:
        self.assembler.close()

    def _state(self, contents: bytes) -> bytes:
        """The registers of a `Code`, as the harness loads them."""
        named = msgpack.decode(contents, type=list[tuple[str, bytes]])
        return self.harness.pack_state({self.target.registers[name]: content for name, content in named})

    def _checked_stores(self, form: Form) -> bool:
        """Whether it writes memory. Raises NoSnippetError if this CPU cannot run it."""
        if missing := unmet(form.features, self.harness.features):
            raise NoSnippetError(f"it needs {form.name}, and this CPU lacks {missing[0]}")
        return any(x.kind is Kind.MEMORY and x.writes for x in form.operands)

    def prepare(self, instructions: Sequence[Instruction]) -> None:
        self._wanted += _distinct(instructions).values()
        self._defer()
        if self._wanted:
            wanted, self._wanted = self._wanted, []
            self.assembler.forget(_KEPT_INSTRUCTIONS)
            self.assembler.prepare(wanted)

    def compile(self, snippet: Snippet) -> Code:
        """Raises NoSnippetError. It is faster after `prepare`."""
        distinct = _distinct(snippet.code)
        stores = list(map(self._stores, {instruction.form for instruction in distinct.values()}))
        touched, live = usage(distinct.values())
        assembled = dict(zip(distinct, self.assembler.each(list(distinct.values())), strict=True))
        pieces, lines = zip(*map(assembled.__getitem__, map(id, snippet.code)), strict=True)
        return Code(
            block=b"".join(pieces),
            instructions=len(snippet.code),
            instances=snippet.instances,
            touched_units=f"{touched:x}",
            live_units=f"{live:x}",
            contents=msgpack.encode([(x.name, content) for x, content in snippet.contents.items()]),
            memory=snippet.memory,
            has_stores=any(stores),
            strategy=snippet.strategy,
            listing=listing_body(self.target.dialect, snippet, touched, lines),
        )


def _distinct(code: Sequence[Instruction]) -> dict[int, Instruction]:
    """By identity, which is much faster than by value. Most of a block repeats a few helpers and NOPs."""
    return dict(zip(map(id, code), code, strict=True))
