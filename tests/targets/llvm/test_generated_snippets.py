"""The generator on the six targets that come from LLVM's tables."""

import json
from collections import defaultdict
from functools import cache

import pytest

from opbench.snippets.plan import plan
from opbench.snippets.serial import serial_snippet
from opbench.snippets.snippet import Chain, NoSnippetError
from opbench.snippets.subject import subjects
from opbench.targets import registry
from opbench.targets.model import Kind, Role
from support.dataflow import Flow, chain_faults, shortest_chain
from support.llvm_forms import assemble
from support.plans import pairs_of, snippets_of

LEAST_SHARES = {"aarch64": 0.98, "riscv64": 0.9, "arm": 0.9, "mips": 0.9, "powerpc": 0.9, "systemz": 0.9}
# The share of operand pairs that get a chain. The rest give a reason.
LEAST_CHAINED = {"aarch64": 0.98, "riscv64": 0.75, "arm": 0.8, "mips": 0.9, "powerpc": 0.85, "systemz": 0.9}
# No helper resets MVE's carry or predicate, and its eight vector registers make only a few lists.
NO_BREAKER = {"arm": "vadc vsbc vld20 vld21 vld40 vld41 vld42 vld43 vlstm vpnot"}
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


def planned(name):
    return [made for made in plans(name).values() if not isinstance(made, str)]


def uses_matrix(form):
    """No helper reaches SME's or PowerPC's matrix registers."""
    return any(operand.registers and operand.registers.file == "matrix" for operand in form.operands)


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
    assert not refused
    assert all(reasons) and len(reasons) <= (1 - LEAST_SHARES[name]) * len(plans(name))


def test_each_latency_snippet_has_its_chain_and_no_other(name):
    pairs = [
        pair
        for made in planned(name)
        for pair in pairs_of(made)
        if pair and pair not in made.overwrites and not uses_matrix(made.form)
    ]
    chained = [pair for pair in pairs if isinstance(pair.chain, Chain)]
    assert len(chained) >= LEAST_CHAINED[name] * len(pairs) and all(pair.chain for pair in pairs)
    assert not {
        f"{pair.subject.form.name}: {pair.source.name} -> {pair.destination.name}: {fault}"
        for pair in chained
        for fault in chain_faults(pair, Flow())
    }


def displacement(instruction):
    form = instruction.form
    found = [instruction.value(x.name) for x in form.operands if x.role is Role.DISPLACEMENT]
    return 0 if form.encoding.post_indexed or not found else found[0]


def test_a_helper_loads_or_stores_where_the_form_does(name):
    misses, checked = {}, 0
    for made in planned(name):
        memories = [operand for operand in made.form.operands if operand.kind is Kind.MEMORY]
        for pair in filter(None, pairs_of(made)):
            if len(memories) != 1 or not isinstance(pair.chain, Chain) or not pair.chain.transfers:
                continue
            instance, *rest = pair.chain.snippet.code
            helper = next(x for x in rest if any(o.kind is Kind.MEMORY for o in x.form.operands))
            checked += 1
            if not 0 <= displacement(helper) - displacement(instance) < max(memories[0].bits // 8, 1):
                misses[made.form.name] = (displacement(instance), displacement(helper))
    assert checked and not misses


def test_a_throughput_snippet_has_no_short_chain(name):
    held_up = set()
    for case in (case for made in planned(name) if not uses_matrix(made.form) for case in made.cases):
        chains = [shortest_chain(case.subject, snippet, Flow()) for snippet in case.parallel]
        if all(chain is not None and chain < 6 for chain in chains):
            held_up.add(case.subject.form.mnemonic.partition(".")[0])
    assert held_up == set(NO_BREAKER.get(name, "").split())


@pytest.mark.parametrize(
    ("target", "form", "pair", "lines"),
    [
        ("mips", "mult reg32, reg32", ("op1", "hi0"), ["mult $4, $5", "mfhi $4"]),
        ("mips", "mult reg32, reg32", ("op1", "lo0"), ["mult $4, $5", "mflo $4"]),
        ("powerpc", "addc reg32, reg32, reg32", ("op2", "flags.carry"), ["addc 3, 4, 5", "addze 4, 6"]),
    ],
)
def test_a_chain_returns_from_the_very_register_that_was_asked_for(target, form, pair, lines):
    target = registry.load(target)
    (subject,) = subjects(target.idioms, target.form(form))
    chain = serial_snippet(subject, *(subject.variables[end] for end in pair))
    assert list(map(target.spell, chain.snippet.code)) == lines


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
