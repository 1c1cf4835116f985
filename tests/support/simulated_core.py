"""A core whose true figures a test sets, to see whether the method reads them back."""

import re
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

from opbench.bench.engine.program import Timing
from opbench.bench.figures.experiments import Catalogue
from opbench.bench.figures.infer import infer
from opbench.bench.figures.measuring import measure
from opbench.results.records.readings import figures_of
from opbench.snippets.cache import Cache
from opbench.snippets.compiler import Compiler
from opbench.snippets.form_code import Library
from opbench.targets.model import Kind
from opbench.targets.registers import FLAGS, SPECIAL
from support.x86 import X86

WIDTH, UNITS, PASSES = 6, 4, 40
LOAD, FORWARDING = 4, 5
LONGEST_BURST = 32


class SimulatedCore:
    """Its window has no end, so a block takes as long as its chain, its busiest unit or its issue slots.

    Unless it is told otherwise, a form takes one cycle on any of four units.
    """

    def __init__(self, latency=(), own_unit=(), false_dependencies=(), features=None):
        """`latency` is by form or by (form, output); `own_unit` gives a form's throughput."""
        self.features = features or {name for form in X86.forms for name in form.features}
        self.latency, self.own_unit = dict(latency), dict(own_unit)
        self.false_dependencies = false_dependencies
        self.forms_run = set()

    def start(self, requests):
        return [self.time(*request[1:]) for request in requests]

    def timings(self, series):
        return series

    first_timings = timings

    def time(self, experiment, block):
        instructions, code, bursts = [], experiment.code, experiment.setup.bursts
        while block:
            instruction, size = X86.decode(block)
            instructions, block = [*instructions, instruction], block[size:]
        about = {"instances": code.instances, "strategy": code.strategy, "bursts": bursts}
        about["fills_scheduler"] = bool(bursts) and bursts[1] * code.instructions > 2 * LONGEST_BURST
        return self.run(SimpleNamespace(code=instructions, **about))

    def run(self, snippet):
        self.forms_run |= {instruction.form for instruction in snippet.code}
        ready = Counter()
        ends = [max(self._run(instruction, ready) for instruction in snippet.code) for _ in range(2 * PASSES)]
        names = [x.form.name for x in snippet.code if not self._is_renamed(x)]
        limits = [
            (ends[-1] - ends[PASSES - 1]) / PASSES,
            len(snippet.code) / WIDTH,
            len(names) / UNITS,
            *(names.count(name) * cycles for name, cycles in self.own_unit.items()),
        ]
        return Timing(max(limits) / snippet.instances, samples=5, result=bytes(8))

    def _is_renamed(self, instruction):
        name = instruction.form.name
        return name == "nop" or _is_zeroing(instruction) or self.latency.get(name) == 0

    def _run(self, instruction, ready):
        """When its last result is ready."""
        form = instruction.form
        values = list(zip(form.operands, instruction.values, strict=True))
        reads = [] if _is_zeroing(instruction) else instruction.reads()
        reads += instruction.writes()[:1] if form.name in self.false_dependencies else []
        start = max((ready[unit] for x in reads if x.file != SPECIAL for unit in _units(x)), default=0)
        memory = next((operand for operand in form.operands if operand.kind is Kind.MEMORY), None)
        address = tuple(value for operand, value in values if operand.parent)
        if memory and memory.reads:
            parts = [value for operand, value in values if operand.parent and operand.registers and value]
            known = max((ready[unit] for part in parts for unit in _units(part)), default=0)
            start = max(start, known + LOAD, ready[address] + FORWARDING)
        usual = self.latency.get(form.name, 0 if memory and form.mnemonic == "mov" else 1)
        ends = [start + usual]
        for operand, value in values:
            if operand.writes:
                ends.append(start + self.latency.get((form.name, operand.name), usual))
                for place in _units(value) if operand.registers else [address]:
                    ready[place] = ends[-1]
        return max(ends)


def _is_zeroing(instruction):
    is_xor = instruction.form.name == "xor reg32, reg32" or re.match(
        r"v?(pxor|xorps)", instruction.form.mnemonic
    )
    return (
        is_xor
        and len({x for x in instruction.reads() if x.file != FLAGS}) == 1
        and not any(x.parent for x in instruction.form.operands)
    )


def _units(register):
    units = register.units
    while units:
        yield units & -units
        units &= units - 1


def results_on(timer, names, features, longest_burst=LONGEST_BURST):
    """The three steps, with anything that gives timings in place of the engine."""
    harness = SimpleNamespace(features=frozenset(features), pack_state=lambda contents: b"")
    with closing(Compiler(X86, harness)) as compiler:
        library = Library(compiler, Cache(None))
        forms = measure(library.forms(names), Catalogue(library, longest_burst), timer)
        return [infer(*form, X86.dialect).result for form in forms]


def simulate(name, **truth):
    """The form's result, its figures by name, and the core."""
    core = SimulatedCore(**truth)
    (result,) = results_on(core, [name], core.features)
    return result, figures_of(result), core
