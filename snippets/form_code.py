"""All the code that one form's figures may ask for. Each piece is made once, and kept in the cache."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, TypeVar

from opbench.snippets import serial
from opbench.snippets.cache import Cache
from opbench.snippets.compiled import (
    CaseKey,
    CaseOutline,
    ChainCode,
    Code,
    Helper,
    Outline,
    PairKey,
    PairOutline,
    ProbeCode,
    Shape,
)
from opbench.snippets.compiler import Compiler
from opbench.snippets.immediates import free_immediate, values_to_try, with_values
from opbench.snippets.parallel import example, parallel_snippets
from opbench.snippets.plan import all_subjects
from opbench.snippets.probes import delay_link, probe
from opbench.snippets.settings import Settings, values_for
from opbench.snippets.snippet import Action, Chain, Link, NoSnippetError, Snippet, runs_of
from opbench.snippets.subject import Subject
from opbench.targets.model import Form, Kind, Variable
from opbench.targets.registers import VECTOR
from opbench.targets.target import unmet

_Piece = TypeVar("_Piece")


class FormCode:
    """Each method raises NoSnippetError if there is no such code."""

    def __init__(
        self, compiler: Compiler, kept: Cache, name: str, settings: Settings = (), alignment: bool = False
    ) -> None:
        self.name, self._compiler, self._cache = name, compiler, kept
        self._settings, self._alignment = settings, alignment
        self._shelf = kept.shelf(f"{name} {settings or ''} {alignment or ''}")
        self._subjects: dict[CaseKey, Subject] = {}
        self._chains: dict[tuple[PairKey, Shape], Chain] = {}
        self._parallel: dict[CaseKey, list[Snippet]] = {}

    @property
    def is_new(self) -> bool:
        """Whether none of its code has been made yet."""
        return not self._shelf.stored

    def save(self) -> None:
        self._cache.save(self._shelf)

    def _piece(self, kind: type[_Piece], make: Callable[..., _Piece], *key: Any) -> _Piece:
        return self._shelf.piece((make.__name__, *key), kind, partial(make, *key))

    @cached_property
    def outline(self) -> Outline:
        return self._piece(Outline, self._outline)

    def example(self) -> tuple[str, bytes]:
        """An instance's text and bytes."""
        return self._piece(tuple[str, bytes], self._example)

    def case(self, key: CaseKey) -> CaseOutline:
        return self._piece(CaseOutline, self._case, key)

    def parallel(self, key: CaseKey) -> list[Code]:
        """The blocks to try for a throughput."""
        return self._piece(list[Code], self._blocks, key)

    def varied(self, block: int, immediates: tuple[int, ...]) -> Code:
        """One of the first case's parallel blocks, with its instances taking turns among these values."""
        return self._piece(Code, self._varied, block, immediates)

    def chain(self, pair: PairKey, shape: Shape) -> ChainCode:
        return self._piece(ChainCode, self._chain_code, pair, shape)

    def probe(self, pair: PairKey, shape: Shape, helper: Helper, delays: int) -> ProbeCode:
        """Times a helper of that chain, or a delay for one. The first form to need it makes it for all."""
        shelf = self._cache.shelf(f"probe {helper.kind}")
        try:
            return shelf.piece(delays, ProbeCode, partial(self._probe, pair, shape, helper, delays))
        finally:
            self._cache.save(shelf)

    @cached_property
    def _form(self) -> Form:
        form = self._compiler.target.form(self.name)
        assert form, self.name
        return form

    @cached_property
    def _cases(self) -> list[Subject]:
        target, form = self._compiler.target, self._form
        assert target.idioms
        if missing := unmet(form.features, self._compiler.harness.features):
            raise NoSnippetError(f"this CPU or kernel lacks {', '.join(missing)}")
        return all_subjects(target.idioms, form, values_for(target, form, self._settings), self._alignment)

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
        extension, opcode = self._form.extension, self._compiler.target.llvm_opcode(self._form)
        try:
            first = self._cases[0]
            example(first)
        except NoSnippetError as error:
            return Outline(extension, opcode, skipped=str(error))
        special, immediate = first.special, free_immediate(first)
        return Outline(
            extension,
            opcode,
            cases=len(self._cases),
            overwrites=[_pair_outline(first, x, x) for x in serial.overwritten_outputs(first)],
            immediates=tuple(values_to_try(immediate)) if immediate else (),
            no_latency=special.no_latency,
            traps=special.traps,
            leaves_core=special.leaves_core,
            starts_late=special.starts_late,
            stalls=bool(special.pad or special.aligned_only),
            walkers=len(special.walks),
        )

    def _example(self) -> tuple[str, bytes]:
        instance = example(self._cases[0])
        self._compiler.prepare([instance])
        return self._compiler.target.spell(instance), self._compiler.assembler.assemble([instance])

    def _case(self, key: CaseKey) -> CaseOutline:
        subject = self._subject(key)
        pairs = (
            filter(None, [serial.same_register_ends(subject)])
            if key.shared
            else serial.operand_pairs(subject)
        )
        return CaseOutline(
            variant=subject.case.variant,
            note=subject.case.note,
            is_misaligned=bool(subject.case.misalignment),
            pairs=[_pair_outline(subject, *ends) for ends in pairs],
            shared=subject.shared,
            has_other_inputs=any(variable.name not in subject.shared for variable in subject.inputs),
        )

    def _snippets(self, key: CaseKey) -> list[Snippet]:
        if key not in self._parallel:
            self._parallel[key] = parallel_snippets(self._subject(key))
        return self._parallel[key]

    def _blocks(self, key: CaseKey) -> list[Code]:
        return self._compiler.compile_all(self._snippets(key))

    def _varied(self, block: int, immediates: tuple[int, ...]) -> Code:
        snippet = self._snippets(CaseKey())[block]
        return self._compiler.compile(with_values(snippet, self._cases[0], self._immediate, immediates))

    def _chain(self, pair: PairKey, shape: Shape) -> Chain:
        subject, plain = self._subject(pair.case, shape.alternative), shape._replace(nops=0, immediates=())
        if not (chain := self._chains.get((pair, plain))):
            ends = subject.variables[pair.source], subject.variables[pair.destination]
            if shape.ring:
                chain = serial.ring_snippet(subject, *ends, shape.ring)
            elif shape.displaced:
                chain = serial.displaced_snippet(subject, *ends)
            else:
                chain = serial.serial_snippet(subject, *ends, shape.delays)
            self._chains[pair, plain] = chain
        if shape.immediates:
            snippet = with_values(chain.snippet, subject, self._immediate, shape.immediates)
            chain = replace(
                chain, snippet=snippet, links=chain.links * (snippet.instances // chain.snippet.instances)
            )
        return serial.spaced(chain, self._compiler.harness.nop, shape.nops) if shape.nops else chain

    def _chain_code(self, pair: PairKey, shape: Shape) -> ChainCode:
        chain = self._chain(pair, shape)
        (links, counts), helpers = runs_of(chain.links), Counter[Helper]()
        for link, count in zip(links, counts, strict=True):
            helpers[_helper(link)] += count
        return ChainCode(
            code=self._compiler.compile(chain.snippet),
            helpers=list(helpers.items()),
            is_bound=chain.is_bound,
            transfers=chain.transfers,
            result=chain.result.name if chain.result else None,
            may_cross_domains=any(link.source.file == link.destination.file == VECTOR for link in links),
        )

    def _probe(self, pair: PairKey, shape: Shape, helper: Helper, delays: int) -> ProbeCode:
        subject, links = self._subject(pair.case, shape.alternative), self._chain(pair, shape).links
        among = (*links, *filter(None, (delay_link(subject, link.destination) for link in links)))
        link = next(link for link in among if _helper(link) == helper)
        delay = delay_link(subject, link.destination)
        return ProbeCode(
            self._compiler.compile(probe(subject, link, delays)), _helper(delay) if delay else None
        )


@cache
def _helper(link: Link) -> Helper:
    forms = "; ".join(form.name for form in link.forms)
    kind = f"{link.action.name} {forms}{' in place' * (link.source is link.destination)}"
    return Helper(kind, link.destination.file != link.source.file, link.action is Action.TIE)


def _pair_outline(subject: Subject, source: Variable, destination: Variable) -> PairOutline:
    ends = source.primary, destination.primary
    return PairOutline(
        source.name,
        destination.name,
        from_memory=source.primary.kind is Kind.MEMORY,
        can_displace=serial.can_displace(subject, source, destination),
        is_move=source is not destination and all(end.explicit and end.registers for end in ends),
    )
