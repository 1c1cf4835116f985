"""The code of a mix keeps its forms apart."""

import pytest

from opbench.bench.ports.host_machine import candidates
from opbench.snippets.mix import NEEDS_HELPERS, Part, mix
from opbench.snippets.snippet import NoSnippetError
from opbench.snippets.subject import subjects
from opbench.targets import registry
from opbench.targets.model import Role
from opbench.targets.registers import FLAGS
from support.runs import needs_x86_model

pytestmark = needs_x86_model


def mixed(copies, grouped=False):
    target = registry.load("x86-64")
    return mix([Part(subjects(target.idioms, target.form(x))[0], n) for x, n in copies.items()], grouped)


def test_no_form_touches_a_register_that_another_writes():
    names = ("add reg64, reg64", "imul reg32, mem32", "vfmadd231ps ymm, ymm, ymm", "vmovd reg32, xmm", "cqo")
    code = mixed(dict.fromkeys(names, 1)).code
    for name in names:
        written = {x.root for i in code if i.form.name == name for x in i.writes() if x.file != FLAGS}
        assert written
        assert not written & {x.root for i in code if i.form.name != name for x in (*i.reads(), *i.writes())}


@pytest.mark.parametrize(
    ("grouped", "expected"), [(False, "add add imul add add"), (True, "imul add add add add")]
)
def test_a_round_is_spread_evenly_unless_it_is_grouped(grouped, expected):
    snippet = mixed({"imul reg64, reg64": 1, "add reg64, reg64": 4}, grouped)
    assert [x.form.mnemonic for x in snippet.code] == expected.split() * snippet.instances


def test_stores_go_to_rising_addresses_and_no_two_forms_share_one():
    snippet = mixed({"add mem8, reg8": 1, "mov mem64, reg64": 1, "mov reg64, mem64": 1})
    addresses = {"add mem8, reg8": [], "mov mem64, reg64": [], "mov reg64, mem64": []}
    for instruction in snippet.code:
        parts = {
            x.role: value for x, value in zip(instruction.form.operands, instruction.values, strict=True)
        }
        base = int.from_bytes(snippet.contents[parts[Role.BASE]][:8], "little")
        addresses[instruction.form.name].append(base + (parts[Role.DISPLACEMENT] or 0))
    updates, stores, loads = addresses.values()
    assert [x - updates[0] for x in (stores[0], updates[1], stores[1])] == [8, 16, 24]
    assert not set(updates) & set(stores)
    assert min(loads) > max(stores)


@pytest.mark.parametrize(
    ("name", "offsets"), [("mov reg64, mem64", [0, 16, 32, 48]), ("vmovups ymm, mem256", [0, 32])]
)
def test_loads_take_turns_among_the_parts_of_one_line(name, offsets):
    code = mixed({name: 1}).code
    assert [x.value("op2.disp") for x in code] == offsets * (len(code) // len(offsets))


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        (("mul reg64", "cqo"), "two of the forms need r[ad]x"),
        (("push reg64", "pop reg64"), "move their pointers"),
        (("call rel32", "nop"), NEEDS_HELPERS),
        (("jne rel8", "add reg64, reg64"), "change the flags"),
    ],
)
def test_forms_that_cannot_be_kept_apart_are_refused(names, reason):
    with pytest.raises(NoSnippetError, match=reason):
        mixed(dict.fromkeys(names, 1))


def test_a_form_with_two_results_is_no_blocker():
    target = registry.load("x86-64")
    forms = [target.form(f"{mnemonic} reg64, reg64") for mnemonic in ("xadd", "xchg", "add")]
    assert [x.form for x in candidates(target.idioms, forms)] == ["add reg64, reg64"]


def test_a_form_is_of_the_widest_kind_by_its_vectors_and_not_by_its_registers():
    target = registry.load("x86-64")
    widest = ["vaddps zmm, zmm, zmm", "vcvtpd2ps ymm, mem512", "vfpclassps k, mem32{1to16}, imm8"]
    others = ["vaddps ymm, ymm, ymm", "vaddsd xmm, xmm, xmm, {er}", "movdir64b reg64, mem512"]
    assert [x for x in widest + others if target.idioms.is_widest(target.form(x))] == widest
