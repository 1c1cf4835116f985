"""Assembles snippets for this host, and packs the registers that they start with."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain
from operator import mul

from msgspec import msgpack
from msgspec.structs import replace

from opbench.snippets.assembler import Assembler
from opbench.snippets.compiled import Code
from opbench.snippets.dataflow import usage
from opbench.snippets.listing import listing_body
from opbench.snippets.snippet import NoSnippetError, Snippet, runs_of
from opbench.targets.harness import Harness
from opbench.targets.model import Form, Instruction, Kind
from opbench.targets.target import Target, unmet

_KEPT_INSTRUCTIONS, _KEPT_STATES = 1500, 256


class Compiler:
    def __init__(self, target: Target, harness: Harness) -> None:
        self.target, self.harness = target, harness
        self.assembler = Assembler(target)
        self._stores = lru_cache(self._checked_stores)
        self._encoded = lru_cache(_KEPT_INSTRUCTIONS)(target.encode)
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

    def prepare(self, instructions: Iterable[Instruction]) -> None:
        self.assembler.forget(_KEPT_INSTRUCTIONS)
        self.assembler.prepare(instructions)

    def compile(self, snippet: Snippet) -> Code:
        """Raises NoSnippetError."""
        return self.compile_all([snippet])[0]

    def compile_all(self, snippets: Sequence[Snippet]) -> list[Code]:
        runs = [runs_of(snippet.code) for snippet in snippets]
        self.prepare(chain.from_iterable(instructions for instructions, _ in runs))
        return [self._code(snippet, *its) for snippet, its in zip(snippets, runs, strict=True)]

    def _code(self, snippet: Snippet, instructions: Sequence[Instruction], counts: Sequence[int]) -> Code:
        code = self.unwritten(snippet)
        pieces, texts = zip(*self.assembler.each(instructions), strict=True)
        lines = [x if n == 1 else f"{x}\n" * (n - 1) + x for x, n in zip(texts, counts, strict=True)]
        listing = listing_body(self.target.dialect, snippet, int(code.touched_units, 16), lines)
        return replace(code, block=b"".join(map(mul, pieces, counts)), listing=listing)

    def unwritten(self, snippet: Snippet) -> Code:
        """All but its block and its listing. Raises NoSnippetError."""
        stores = list(map(self._stores, {instruction.form for instruction in snippet.code}))
        touched, live = usage(snippet.code)
        return Code(
            block=b"",
            instructions=len(snippet.code),
            instances=snippet.instances,
            touched_units=f"{touched:x}",
            live_units=f"{live:x}",
            contents=msgpack.encode([(x.name, content) for x, content in snippet.contents.items()]),
            memory=snippet.memory,
            has_stores=any(stores),
            strategy=snippet.strategy,
            listing="",
        )

    def filler(self, code: Sequence[Instruction], stand_in: Form) -> Callable[[Form], bytes | None]:
        """What gives the code's bytes with another form for `stand_in`, by the target's own encoder."""
        distinct = dict.fromkeys(code)
        instances, helpers = ([x for x in distinct if (x.form is stand_in) == own] for own in (True, False))
        encode, fixed = self.target.encoder_like(instances), list(filter(None, map(self._encoded, helpers)))
        order = list(map({x: at for at, x in enumerate([*instances, *helpers])}.__getitem__, code))
        count = len(distinct)

        def fill(form: Form) -> bytes | None:
            encoded = [*filter(None, encode(form)), *fixed]
            return b"".join(map(encoded.__getitem__, order)) if len(encoded) == count else None

        return fill
