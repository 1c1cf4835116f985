import pytest

from opbench.targets.form_names import has_memory, split_name


@pytest.mark.parametrize(
    ("name", "mnemonic", "is_memory"),
    [
        ("lock add mem32, imm8", "add", True),
        ("addr32 rep movsb", "movsb", False),
        ("{evex} vaddps xmm, xmm, xmm", "vaddps", False),
        ("vpgatherdd ymm, vm32y, ymm", "vpgatherdd", True),
        ("mov al, moffs8", "mov", True),
        ("ld1d {z.d}, p/z, [z.d, imm]", "ld1d", True),
        ("fmla v.4s, v.4s, v.s[imm]", "fmla", False),
        ("lw reg64, imm(reg64)", "lw", True),
        ("lock", "lock", False),
    ],
)
def test_a_name_gives_the_mnemonic_and_whether_an_operand_is_memory(name, mnemonic, is_memory):
    found, operands = split_name(name)
    assert (found, has_memory(operands)) == (mnemonic, is_memory)
