"""The generated snippets, run on an AArch64 CPU."""

import pytest

from opbench.snippets.parallel import parallel_snippets
from opbench.snippets.serial import operand_pairs, serial_snippet
from opbench.snippets.subject import subjects
from opbench.targets import layout
from opbench.targets.aarch64.build import INSTRUCTION_BYTES, REGISTERS, encode, make
from opbench.targets.model import Instruction

CORE = ("base", "neon", "lse")
PASSES = 20


def runnable(cpu):
    return [form for form in cpu.target.forms_within(cpu.harness.features) if not form.unrunnable]


def troubles(cpu, forms):
    return {form: trouble for form in forms if (trouble := cpu.trouble(form, PASSES))}


def test_the_base_neon_and_lse_forms_run_without_a_fault(cpu):
    forms = [form for form in runnable(cpu) if form.extension in CORE]
    found = troubles(cpu, forms)
    assert len(forms) > 2500 and len(found) <= 0.03 * len(forms)
    assert all(trouble == cpu.target.idioms.special(form).skip for form, trouble in found.items()), found


def test_a_spread_of_the_other_forms_run_without_a_fault(cpu):
    forms = [form for form in runnable(cpu) if form.extension not in CORE]
    assert not troubles(cpu, [form for form in forms[::9] if not cpu.target.idioms.special(form).skip])


def test_each_branch_goes_the_way_that_its_case_says(cpu):
    witness = REGISTERS["x20"]
    forms = [
        form for form in runnable(cpu) if form.mnemonic.startswith(("b.", "cb", "tb")) and form.encoding.flow
    ]
    assert len(forms) == 24
    for subject in (subject for form in forms for subject in subjects(cpu.target.idioms, form)):
        snippet = parallel_snippets(subject)[0]
        branch, at = snippet.code[0], max(i for i, x in enumerate(subject.form.operands) if x.immediate)
        over = Instruction(
            branch.form, (*branch.values[:at], 2 * INSTRUCTION_BYTES, *branch.values[at + 1 :])
        )
        saved = cpu.run([over, make("mov reg64, imm", witness, 1)], snippet.contents)
        is_taken = not any(cpu.harness.content_of(witness, saved))
        assert is_taken == (subject.case.variant == "taken"), subject.form


@pytest.mark.parametrize("name", ["sdiv reg64, reg64, reg64", "udiv reg32, reg32, reg32", "fdiv d, d, d"])
def test_a_divide_keeps_its_slow_values_along_a_chain(cpu, name):
    _, slow = subjects(cpu.target.idioms, cpu.target.form(name))
    for source, destination in operand_pairs(slow):
        snippet = serial_snippet(slow, source, destination).snippet
        before, after = (cpu.run(snippet.code, snippet.contents, passes=n) for n in (1, 9))
        for operand in ("op2", "op3"):
            register = snippet.code[0].value(operand)
            given = slow.contents[operand]
            assert (
                cpu.harness.content_of(register, before) == cpu.harness.content_of(register, after) == given
            )


@pytest.mark.parametrize(
    "name", ["str reg64, [reg64, imm]!", "str reg64, [reg64], imm", "str reg64, [reg64, imm]"]
)
def test_a_store_lands_where_the_helper_loads_from(cpu, name):
    (subject,) = subjects(cpu.target.idioms, cpu.target.form(name))
    snippet = serial_snippet(subject, subject.variables["op1"], subject.variables["op2"]).snippet
    data = snippet.code[0].value("op1")
    saved = cpu.run(snippet.code, {**snippet.contents, data: b"opbench!"}, memory=b"\0", passes=5)
    assert cpu.harness.content_of(data, saved) == b"opbench!"


def test_literal_loads_are_all_aligned(cpu):
    (subject,) = subjects(cpu.target.idioms, cpu.target.form("ldr q, imm"))
    (snippet,) = parallel_snippets(subject)
    body = encode(*snippet.code)
    start = cpu.harness.frame(body, 0, 0).index(body)
    places = {start + INSTRUCTION_BYTES * i + x.value("op2") for i, x in enumerate(snippet.code)}
    assert places == {start} and start % layout.LINE_BYTES == len(body) % 16 == 0
