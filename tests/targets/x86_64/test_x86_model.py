import pytest

from support.x86 import X86, iced

catalogue = pytest.importorskip("opbench.targets.x86_64.catalogue")

R = X86.registers


@pytest.mark.parametrize(
    ("one", "other", "aliases"),
    [
        ("al", "ah", False), ("al", "rax", True), ("ah", "rax", True), ("ah", "ax", True),
        ("xmm3", "zmm3", True), ("xmm3", "xmm4", False), ("mm1", "st1", True),
        ("flags.cf", "flags.other", False), ("flags.cf", "flags", True),
    ],
)  # fmt: skip
def test_aliasing(one, other, aliases):
    assert R[one].aliases(R[other]) == R[other].aliases(R[one]) == aliases


def test_dwarf_numbers_are_the_psabis():
    numbers = {"rdx": 1, "rbx": 3, "rsp": 7, "r8": 8, "xmm0": 17, "st0": 33, "xmm16": 67, "k0": 118}
    assert {name: R[name].dwarf for name in numbers} == numbers
    assert (R["ah"].bits, R["ah"].offset, R["ah"].root) == (8, 8, "rax")


def access(name, operand):
    found = X86.form(name).operand(operand)
    return "r" * found.reads + "w" * found.writes


@pytest.mark.parametrize(
    ("name", "operand", "expected"),
    [
        ("mul reg64", "rax", "rw"),
        ("mul reg64", "rdx", "w"),
        ("mov reg32, reg32", "op1", "w"),
        ("mov reg16, reg16", "op1", "rw"),  # A partial write.
        ("cmove reg64, reg64", "op1", "rw"),  # A conditional one.
        ("adc reg64, reg64", "flags.cf", "rw"),
        ("blendvpd xmm, xmm", "xmm0", "r"),
        ("add mem32, reg32", "op1", "rw"),
        ("add mem32, reg32", "op1.base", "r"),
        ("lea reg64, mem", "op2", ""),
    ],
)
def test_access(name, operand, expected):
    assert access(name, operand) == expected


def test_inc_leaves_the_carry_alone():
    assert "flags.cf" not in X86.form("inc reg64").positions


def test_every_form_is_found_by_its_own_name():
    assert len({form.name for form in X86.forms}) == len(X86.forms) > 4500
    assert [form for form in X86.forms if X86.form(form.name) is not form] == []


def test_privileged_forms_say_so():
    assert "privileged" in X86.form("hlt").unrunnable
    assert X86.form("cpuid").unrunnable is None


def test_an_instance_decodes_to_its_own_mnemonic():
    code = X86.encode(X86.sample(X86.form("imul reg64, reg64")))
    assert str(iced.Decoder(64, code).decode()) == "imul rbx,rsi"


def test_a_form_stays_one_object_while_it_is_held():
    held = X86.form("imul reg64, reg64")
    catalogue.form_of.cache_clear()
    assert X86.decode(bytes.fromhex("480fafc3")).instruction.form is held
