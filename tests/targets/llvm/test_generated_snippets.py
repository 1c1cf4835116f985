"""The generator on the six targets that come from LLVM's tables."""

import json
from collections import defaultdict
from functools import cache

import pytest

from opbench.snippets.plan import plan
from opbench.snippets.snippet import NoSnippetError
from opbench.targets import registry
from support.llvm_forms import assemble
from support.plans import snippets_of

LEAST_SHARES = {"aarch64": 0.98, "riscv64": 0.9, "arm": 0.9, "mips": 0.9, "powerpc": 0.9, "systemz": 0.9}
NOT_COUNTED = ("pseudo-instruction", "privileged", "exists only in 32-bit mode")


@cache
def plans(name):
    """For each opcode's plainest form: its plan, or why it has no snippets."""
    target, found = registry.load(name), {}
    for opcode in dict.fromkeys(map(target.llvm_opcode, target.forms)):
        for form in target.forms_of_llvm_opcode(opcode)[:1]:
            if form.unrunnable not in NOT_COUNTED and not form.encoding.flow:
                try:
                    found[form] = plan(target.idioms, form)
                    list(snippets_of(found[form]))
                except NoSnippetError as error:
                    found[form] = str(error)
    return found


@pytest.fixture(scope="module", params=LEAST_SHARES)
def name(request):
    yield request.param
    plans.cache_clear()


def test_llvm_mc_assembles_the_snippets_of_nearly_every_opcode_and_the_rest_give_a_reason(program, name):
    target = registry.load(name)
    users = defaultdict(lambda: defaultdict(set))
    for form, made in plans(name).items():
        snippets = () if isinstance(made, str) else snippets_of(made)
        for instruction in {instruction for snippet in snippets for instruction in snippet.code}:
            users[target.dialect_of(form)][instruction].add(form)
    refused = {}
    for dialect, instructions in users.items():
        lines = list(map(target.spell, instructions))
        results = assemble(program("llvm-mc-19"), dialect, lines)
        for (instruction, forms), line, result in zip(instructions.items(), lines, results, strict=True):
            code = target.encode(instruction)
            if not result or (code and result[1] != code.hex() and "A" not in result[1]):
                refused |= dict.fromkeys(forms, line)
    reasons = [made for made in plans(name).values() if isinstance(made, str)]
    print(
        name,
        len(plans(name)),
        len(reasons),
        len(refused),
        list(refused.items())[:: max(1, len(refused) // 25)],
        __import__("collections").Counter(reasons),
    )
    assert not refused
    assert all(reasons) and len(reasons) <= (1 - LEAST_SHARES[name]) * len(plans(name))


def test_the_command_prints_serial_and_parallel_snippets_that_assemble(opbench, program, name):
    done = opbench("generate", "ar" if name == "systemz" else "add", "--target", name, "--json")
    assert done.returncode == 0, done.stderr
    first = next(form for form in json.loads(done.stdout)["forms"] if form["snippets"])
    assert {snippet["figure"].split()[0] for snippet in first["snippets"]} == {"latency", "throughput"}
    target = registry.load(name)
    dialect = target.dialect_of(target.form(first["form"]))
    lines = [line for snippet in first["snippets"] for line in (snippet["text"] or "").splitlines()]
    code = [line for line in lines if not line.startswith((dialect.comment, "."))]
    assert code and all(assemble(program("llvm-mc-19"), dialect, code))
