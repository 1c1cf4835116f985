"""A real instruction selects its form, on a host of any ISA."""

import random

import pytest

from opbench.snippets.selection import select
from support.llvm_forms import instance, load


@pytest.mark.parametrize(
    ("name", "text", "form"),
    [
        ("aarch64", "cmp x0, x1", "cmp reg64, reg64"),
        ("aarch64", "ADD W10,W1,#0x10", "add reg32, reg32, imm"),
        ("aarch64", "add x0, x1, x2, lsl 3", "add reg64, reg64, reg64, lsl imm"),
        ("aarch64", "ldr x0, [sp]", "ldr reg64, [reg64, imm]"),
        ("aarch64", "ldr x0, [x1], #-8", "ldr reg64, [reg64], imm"),
        ("aarch64", "ld2 {v0.4s, v1.4s}, [x0]", "ld2 {v.4s, v.4s}, [reg64]"),
        ("aarch64", "fmla v0.4s, v1.4s, v2.s[1]", "fmla v.4s, v.4s, v.s[imm]"),
        ("riscv64", "ld t0, 8(t1)", "ld reg64, imm(reg64)"),
        ("arm", "adc r0, r1, r2", "adc reg32, reg32, reg32"),
        ("mips", "sd $4, 16($5)", "sd reg64, imm(reg64)"),
        ("powerpc", "lwzu 3, 4(5)", "lwzu reg32, imm(reg64)"),
        ("systemz", "agr %r1, %r2", "agr reg64, reg64"),
    ],
)
def test_an_instruction_selects_its_form(name, text, form):
    assert [found.name for found in select(load(name), text)] == [form]


@pytest.mark.parametrize(
    "text",
    ["add x0, x1, #5000", "add x0, w1, x2", "add x0, x1, x2,", "add z0.s, p0/m, z1.s, z2.s", "add", ""],
)
def test_what_no_form_accepts_is_not_read(text):
    assert load("aarch64").read(text) is None


@pytest.mark.parametrize("name", ["aarch64", "riscv64", "arm", "mips", "powerpc", "systemz"])
def test_what_is_spelled_reads_back(name):
    target, chance = load(name), random.Random(0)
    for form in chance.sample([form for form in target.forms if not form.unrunnable], 300):
        text = target.spell(instance(form, chance))
        found = target.read(text)
        assert found and target.spell(found) == text
