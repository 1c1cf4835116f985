"""Register assignment, as properties over the forms of each host ISA."""

import importlib.util
from functools import cache
from itertools import combinations

import pytest
from hypothesis import assume, given, seed, settings
from hypothesis import strategies as st

from opbench.snippets.allocator import Allocator
from opbench.snippets.dataflow import usage
from opbench.snippets.plan import plan
from opbench.snippets.snippet import NoSnippetError, Strategy
from opbench.targets import registry
from opbench.targets.registers import SPECIAL, Register, units_of
from support.plans import snippets_of

pytestmark = pytest.mark.parametrize(
    "name", ["aarch64", *(["x86-64"] if importlib.util.find_spec("iced_x86") else [])]
)
some_forms = settings(max_examples=150, deadline=None, database=None)


@cache
def runnable(name):
    target = registry.load(name)
    return [form for form in target.forms if not form.unrunnable and not target.idioms.special(form).skip]


def draw_snippets(data, name):
    form = data.draw(st.sampled_from(runnable(name)))
    try:
        return form, list(snippets_of(plan(registry.load(name).idioms, form)))
    except NoSnippetError:
        return assume(False)


@seed(1)
@some_forms
@given(data=st.data())
def test_the_allocator_hands_out_nothing_that_aliases_or_is_reserved(name, data):
    idioms = registry.load(name).idioms
    forms = data.draw(st.lists(st.sampled_from(runnable(name)), min_size=2, max_size=12))
    allocator, taken = Allocator(idioms), []
    for registers in (operand.registers for form in forms for operand in form.operands if operand.registers):
        if allocator.free(registers):
            taken.append(allocator.take(registers))
            assert taken[-1] in registers.registers
        else:
            with pytest.raises(NoSnippetError, match=r"more .* registers than there are"):
                allocator.take(registers)
    assert not units_of(taken) & idioms.reserved_units
    assert [pair for pair in combinations(taken, 2) if pair[0].aliases(pair[1])] == []


@seed(2)
@some_forms
@given(data=st.data())
def test_every_instruction_keeps_its_forms_constraints(name, data):
    _, snippets = draw_snippets(data, name)
    for instruction in {instruction for snippet in snippets for instruction in snippet.code}:
        given_values = list(zip(instruction.form.operands, instruction.values, strict=True))
        for operand, value in given_values:
            if operand.registers and value is not None and value.name != "rip":
                assert value in operand.registers.registers
            if operand.immediate and value is not None:
                assert value in operand.immediate.allowed
            if operand.tied_to:
                assert value == instruction.value(operand.tied_to)
            if operand.early_clobber:
                inputs = [x for o, x in given_values if o.reads and not o.writes and not o.tied_to]
                assert not any(value.aliases(x) for x in inputs if isinstance(x, Register))


@seed(3)
@some_forms
@given(data=st.data())
def test_every_register_that_is_read_has_been_given_a_value(name, data):
    _, snippets = draw_snippets(data, name)
    # A recipe's branches, and x87's stack, put reads and writes in another order than that of the text.
    for snippet in (snippet for snippet in snippets if snippet.strategy is not Strategy.RECIPE):
        # The zero register and the stack pointer are the harness's.
        set_up = units_of(snippet.contents) | registry.load(name).idioms.reserved_units
        unset = usage(snippet.code).live_units & ~set_up
        reads = {register for instruction in snippet.code for register in instruction.reads()}
        assert [x for x in reads if x.units & unset and x.file not in (SPECIAL, "x87")] == []


@seed(4)
@settings(some_forms, max_examples=40)
@given(data=st.data())
def test_the_generator_is_deterministic(name, data):
    form, snippets = draw_snippets(data, name)
    assert snippets == list(snippets_of(plan(registry.load(name).idioms, form)))
