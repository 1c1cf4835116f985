"""How forms are named, and how their operands are set."""

import platform

import pytest

from opbench.snippets.selection import select
from opbench.snippets.settings import apply_settings, values_for
from opbench.targets import registry
from opbench.targets.errors import InputError
from support.x86 import X86

needs_the_assembler = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")


def names(what):
    return [form.name for form in select(X86, what)]


@pytest.mark.parametrize(
    "what",
    [
        "imul reg64, reg64",
        "  IMUL  Reg64 ,reg64",
        "IMUL64rr",
        "imul64rr",
        "imu? reg64, reg64",
        pytest.param("imul rax, rbx", marks=needs_the_assembler),
    ],
)
def test_ways_to_name_one_form(what):
    assert names(what) == ["imul reg64, reg64"]


@pytest.mark.parametrize(("alias", "mnemonic"), [("sal", "shl"), ("cmovz", "cmove"), ("JNC", "jae")])
def test_an_alias_means_its_mnemonics_forms(alias, mnemonic):
    assert names(alias) == names(mnemonic) != []


def test_a_glob_matches_mnemonics():
    assert {name.split()[0] for name in names("blsm*")} == {"blsmsk"}


def test_unknown_operands_get_the_nearest_forms():
    with pytest.raises(InputError, match="The nearest: imul reg64, reg64;"):
        select(X86, "imul reg64, reg65")


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [
        ("shl reg64, imm8", ("op2", "300"), "op2 takes -128 to 255, not 300"),
        ("shl reg64, imm8", ("op2", "rcx"), "op2 takes a number"),
        ("add reg64, reg64", ("op2", "xmm0"), "op2 takes rbx, rsi, .*; not 'xmm0'"),
        ("add reg64, reg64", ("op2", "rsp"), "the timing loop keeps for itself"),
        ("add reg64, mem64", ("op2", "rax"), "op2 is memory; set one of its parts: op2.base"),
    ],
)
def test_a_bad_value_is_told_what_the_operand_allows(name, setting, message):
    with pytest.raises(InputError, match=message):
        values_for(X86, X86.form(name), [setting])


def test_tied_operands_take_one_value():
    target = registry.load("aarch64")
    (form,) = select(target, "FMLAv4f32")
    assert values_for(target, form, [("dst", "q1"), ("Rd", "V1.4s")]) == {"op1": target.registers["q1"]}
    with pytest.raises(InputError, match=r"op1\.in is tied to op1, so it cannot be both q1 and q2"):
        values_for(target, form, [("dst", "q1"), ("Rd", "q2")])


def test_a_setting_narrows_a_mnemonic_to_the_forms_that_it_fits():
    chosen = apply_settings(X86, select(X86, "popcnt"), [("op2", "RCX")])
    assert [form.name for form, _ in chosen] == ["popcnt reg64, reg64"]
