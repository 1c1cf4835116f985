"""The code that is planned once for all forms with one signature. Each piece is made on demand."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, TypeVar, cast

from msgspec import msgpack, structs

from opbench.snippets import serial
from opbench.snippets.cache import CacheEntry
from opbench.snippets.compiled import (
    CaseKey,
    CaseOutline,
    ChainCode,
    Code,
    Helper,
    Outline,
    PairKey,
    PairOutline,
    Shape,
)
from opbench.snippets.compiler import Compiler
from opbench.snippets.immediates import free_immediate, values_to_try, with_values
from opbench.snippets.parallel import example, parallel_snippets
from opbench.snippets.probes import probe
from opbench.snippets.snippet import Action, Chain, Link, NoSnippetError, Snippet, runs_of
from opbench.snippets.subject import Subject
from opbench.targets.model import Form, Instruction, Kind, Role, Variable
from opbench.targets.registers import VECTOR
from opbench.targets.target import Target

_Value = TypeVar("_Value")

OPCODE = "\0"
"""Stands for any form's in the listing of a piece that others can fill in."""


@dataclass(eq=False)
class Piece:
    key: bytes
    """Tells it from its template's others."""
    code: Code
    """That of the form that the template was made for."""
    make: Callable[[], Snippet]
    """Its instances are those of the template's `stand_in`."""


def signature(target: Target, cases: Sequence[Subject]) -> Hashable:
    """All that the generator and the encoder look at in a form, but its opcode. None if it shares no code."""
    first = cases[0]
    form, idioms, special = first.form, first.idioms, first.special
    has_own_code = special.after or special.pad or any(x.recipes or x.also_try for x in special.cases)
    if has_own_code or (layout := target.operand_layout(form)) is None:
        return None
    floating = [idioms.is_floating(form, x) for x in form.operands]
    reaches = [idioms.displacement(form, x, 0) for x in form.operands if x.role is Role.DISPLACEMENT]
    return form.operands, layout, first.helpers, repr(special), *first.contents.values(), *floating, *reaches


class Template:
    """Its methods raise NoSnippetError if there is no such code."""

    def __init__(
        self,
        compiler: Compiler,
        entry: CacheEntry,
        cases: Callable[[], list[Subject]],
        snippets: dict[Hashable, Any],
    ) -> None:
        """`snippets` holds what it has generated, which takes much memory. It may be cleared at any time."""
        self._compiler, self.entry, self._own_cases = compiler, entry, cache(cases)
        self._subjects: dict[CaseKey, Subject] = {}
        self._generated = snippets

    @cached_property
    def outline(self) -> Outline:
        return self._kept(Outline, self._outline)

    def case(self, key: CaseKey) -> CaseOutline:
        return self._kept(CaseOutline, self._case, key)

    def parallel(self, key: CaseKey) -> list[Piece]:
        """The blocks to try for a throughput."""
        codes = self._kept(list[Code], self._blocks, key)
        return [_piece(code, self._block, key, place) for place, code in enumerate(codes)]

    def varied(self, place: int, immediates: tuple[int, ...]) -> Piece:
        """One of the first case's parallel blocks, with its instances taking turns among these values."""
        return _piece(self._kept(Code, self._varied_code, place, immediates), self._varied, place, immediates)

    def chain(self, pair: PairKey, shape: Shape) -> tuple[Piece, ChainCode]:
        chain = self._kept(ChainCode, self._chain_code, pair, shape)
        return _piece(chain.code, self._links, pair, shape), chain

    def probe(self, pair: PairKey, shape: Shape, helper: Helper) -> Code:
        """Times a helper of that chain."""
        link = next(link for link in self._chain(pair, shape).links if _helper(link) == helper)
        return self._compiler.compile(probe(self._subject(pair.case, shape.alternative), link))

    @property
    def form(self) -> Form:
        """The one that it was made for."""
        return self._own_cases()[0].form

    @cached_property
    def stand_in(self) -> Form:
        """A copy of that form, so that its instances are told from helpers that happen to be the same."""
        is_shared = signature(self._compiler.target, self._own_cases()) is not None
        return copy(self.form) if is_shared else self.form

    @cached_property
    def example(self) -> Instruction:
        return example(self._own_cases()[0])

    def made_for(self, form: Form, snippet: Snippet) -> Snippet:
        stand_in = self.stand_in
        code = [Instruction(form, x.values) if x.form is stand_in else x for x in snippet.code]
        return structs.replace(snippet, code=tuple(code))

    def _kept(self, kind: type[_Value], make: Callable[..., _Value], *key: Any) -> _Value:
        return self.entry.piece((make.__name__, *key), kind, partial(make, *key))

    def _compile(self, *snippets: Snippet) -> list[Code]:
        codes = self._compiler.compile_all([self.made_for(self.form, x) for x in snippets])
        return codes if self.stand_in is self.form else list(map(self._blank, codes, snippets))

    def _blank(self, code: Code, snippet: Snippet) -> Code:
        """With a mark for each opcode in its listing, unless an instance is written as bytes."""
        lines, stand_in = code.listing.split("\n"), self.stand_in
        opcode = self._compiler.target.opcode_text(stand_in)
        for at, (form, _) in enumerate(snippet.code, len(lines) - 1 - len(snippet.code)):
            if form is stand_in:
                if not f"{lines[at]} ".startswith(f"{opcode} "):
                    return code
                lines[at] = OPCODE + lines[at].removeprefix(opcode)
        return structs.replace(code, listing="\n".join(lines))

    @cached_property
    def _cases(self) -> list[Subject]:
        return [replace(subject, form=self.stand_in) for subject in self._own_cases()]

    def _subject(self, key: CaseKey, alternative: bool = False) -> Subject:
        if key not in self._subjects:
            subject: Subject | None = self._cases[key.place]
            if subject and key.immediate is not None:
                subject = subject.with_immediate(self._immediate.name, key.immediate)
            if not subject or (key.shared and not (subject := subject.with_same_register(key.shared))):
                raise NoSnippetError("its operands cannot be one register")
            self._subjects[key] = subject
        subject = self._subjects[key]
        if not alternative:
            return subject
        if helpers := subject.helpers.alternative():
            return replace(subject, helpers=helpers)
        raise NoSnippetError("there are no other helpers")

    @property
    def _immediate(self) -> Variable:
        variable = free_immediate(self._cases[0])
        assert variable
        return variable

    def _outline(self) -> Outline:
        first = self._cases[0]
        special, immediate = first.special, free_immediate(first)
        return Outline(
            cases=len(self._cases),
            overwrites=[_pair_outline(first, x, x) for x in serial.overwritten_outputs(first)],
            immediates=tuple(values_to_try(immediate)) if immediate else (),
            no_latency=special.no_latency,
            traps=special.traps,
            leaves_core=special.leaves_core,
            stalls=bool(special.pad or special.aligned_only),
            walkers=len(special.walks),
        )

    def _case(self, key: CaseKey) -> CaseOutline:
        subject = self._subject(key)
        same = serial.same_register_ends(subject)
        pairs = ([same] if same else []) if key.shared else serial.operand_pairs(subject)
        return CaseOutline(
            variant=subject.case.variant,
            note=subject.case.note,
            is_misaligned=bool(subject.case.misalignment),
            pairs=[_pair_outline(subject, *ends) for ends in pairs],
            shared=subject.shared,
            has_other_inputs=any(variable.name not in subject.shared for variable in subject.inputs),
        )

    def _snippets(self, key: CaseKey) -> list[Snippet]:
        if (self, key) not in self._generated:
            self._generated[self, key] = parallel_snippets(self._subject(key))
        return cast(list[Snippet], self._generated[self, key])

    def _block(self, key: CaseKey, place: int) -> Snippet:
        return self._snippets(key)[place]

    def _blocks(self, key: CaseKey) -> list[Code]:
        return self._compile(*self._snippets(key))

    def _varied(self, place: int, immediates: tuple[int, ...]) -> Snippet:
        return with_values(self._block(CaseKey(), place), self._cases[0], self._immediate, immediates)

    def _varied_code(self, place: int, immediates: tuple[int, ...]) -> Code:
        return self._with_block(self.parallel(CaseKey())[place].code, self._varied(place, immediates))

    def _with_block(self, usual: Code, snippet: Snippet) -> Code:
        """For other immediates. Such code only screens for a variant, so no figure needs its listing."""
        encode, code = cache(self._compiler.target.encode), snippet.code
        if not all(pieces := list(map(encode, code))):
            raise NoSnippetError("it cannot be encoded with that immediate")
        block, instances = b"".join(filter(None, pieces)), snippet.instances
        return structs.replace(
            usual, block=block, instructions=len(code), instances=instances, listing=OPCODE
        )

    def _chain(self, pair: PairKey, shape: Shape) -> Chain:
        subject, plain = self._subject(pair.case, shape.alternative), shape._replace(immediates=())
        if not (chain := self._generated.get((self, pair, plain))):
            ends = subject.variables[pair.source], subject.variables[pair.destination]
            if shape.ring:
                chain = serial.ring_snippet(subject, *ends, shape.ring)
            elif shape.displaced:
                chain = serial.displaced_snippet(subject, *ends)
            else:
                chain = serial.serial_snippet(subject, *ends, shape.delays)
            self._generated[self, pair, plain] = chain
        if not shape.immediates:
            return chain
        return structs.replace(
            chain, snippet=with_values(chain.snippet, subject, self._immediate, shape.immediates)
        )

    def _links(self, pair: PairKey, shape: Shape) -> Snippet:
        return self._chain(pair, shape).snippet

    def _chain_code(self, pair: PairKey, shape: Shape) -> ChainCode:
        chain = self._chain(pair, shape)
        if shape.immediates:
            usual = self.chain(pair, shape._replace(immediates=()))[1]
            code, times = (
                self._with_block(usual.code, chain.snippet),
                chain.snippet.instances // usual.code.instances,
            )
            return structs.replace(
                usual, code=code, helpers=[(x, count * times) for x, count in usual.helpers]
            )
        (links, counts), helpers = runs_of(chain.links), Counter[Helper]()
        for link, count in zip(links, counts, strict=True):
            helpers[_helper(link)] += count
        return ChainCode(
            code=self._compile(chain.snippet)[0],
            helpers=list(helpers.items()),
            is_bound=chain.is_bound,
            transfers=chain.transfers,
            result=chain.result.name if chain.result else None,
            may_cross_domains=any(link.source.file == link.destination.file == VECTOR for link in links),
        )


def _piece(code: Code, make: Callable[..., Snippet], *key: Any) -> Piece:
    return Piece(msgpack.encode(key), code, partial(make, *key))


@cache
def _helper(link: Link) -> Helper:
    forms = "; ".join(form.name for form in link.forms)
    kind = f"{link.action.name} {forms}{' in place' * (link.source is link.destination)}"
    return Helper(kind, link.destination.file != link.source.file, link.action is Action.DELAY)


def _pair_outline(subject: Subject, source: Variable, destination: Variable) -> PairOutline:
    ends = source.primary, destination.primary
    return PairOutline(
        source.name,
        destination.name,
        from_memory=source.primary.kind is Kind.MEMORY,
        can_displace=serial.can_displace(subject, source, destination),
        is_move=source is not destination and all(end.explicit and end.registers for end in ends),
    )
