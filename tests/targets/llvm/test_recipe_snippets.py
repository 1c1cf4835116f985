"""The generator on the targets that get their idioms from recipes."""

from collections import defaultdict
from contextlib import suppress

import pytest

from opbench.snippets.parallel import parallel_snippets
from opbench.snippets.serial import operand_pairs, serial_snippet
from opbench.snippets.snippet import NoSnippetError
from opbench.snippets.subject import subjects
from opbench.targets.llvm.recipes import RECIPES
from support.llvm_forms import assemble, load

NOT_COUNTED = ("pseudo-instruction", "privileged", "exists only in 32-bit mode")


def snippets_of(target, form):
    """A throughput snippet and every chain that can be made; nothing if there is no throughput snippet."""
    try:
        (subject,) = subjects(target.idioms, form)
        found = parallel_snippets(subject)[:1]
    except NoSnippetError:
        return []
    for source, destination in operand_pairs(subject):
        with suppress(NoSnippetError):
            found.append(serial_snippet(subject, source, destination).snippet)
    return found


@pytest.mark.parametrize("name", RECIPES)
def test_the_snippets_of_nine_opcodes_in_ten_assemble(program, name):
    target = load(name)
    forms = {}
    for form in target.forms:
        if form.unrunnable not in NOT_COUNTED and not form.encoding.flow:
            forms.setdefault(form.encoding.opcode, form)
    users = defaultdict(lambda: defaultdict(set))
    failed = set()
    for opcode, form in forms.items():
        snippets = snippets_of(target, form)
        failed |= set() if snippets else {opcode}
        for instruction in {instruction for snippet in snippets for instruction in snippet.code}:
            users[target.dialect_of(form)][target.spell(instruction)].add(opcode)
    for dialect, lines in users.items():
        for opcodes, result in zip(
            lines.values(), assemble(program("llvm-mc-19"), dialect, lines), strict=True
        ):
            failed |= set() if result else opcodes
    assert len(failed) <= 0.1 * len(forms), sorted(failed)
