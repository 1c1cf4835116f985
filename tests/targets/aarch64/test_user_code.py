"""What `opbench run` needs to know of AArch64. The bytes are those that llvm-mc gives."""

import re
import struct

import pytest

from opbench.targets import registry
from opbench.targets.user_code import Flow, Reach, user_code

TARGET = registry.load("aarch64")
SOURCE, CODE, _ = user_code(TARGET)


def word(value):
    return struct.pack("<I", value)


@pytest.mark.parametrize(
    ("value", "text", "reach"),
    [
        (0x8B010000, "add x0, x0, x1", Reach()),
        (0x14000004, "b #0x1234", Reach(Flow.JUMP, 0x1234)),
        (0x54FFFFE1, "b.ne #0x1220", Reach(Flow.CONDITIONAL, 0x1220)),
        (0x36180040, "tbz w0, #3, #0x122c", Reach(Flow.CONDITIONAL, 0x122C)),
        (0x94000001, "bl #0x1228", Reach(Flow.CALL, 0x1228)),
        (0xD61F0020, "br x1", Reach(Flow.JUMP)),
        (0xD65F03C0, "ret", Reach(Flow.RETURN)),
        (0x58000040, "ldr x0, #0x122c", Reach(data=0x122C)),
        (0xB0000000, "adrp x0, #0x2000", Reach(data=0x2000)),
    ],
)
def test_text_and_reach(value, text, reach):
    assert (CODE.text(word(value), 0x1224), CODE.reach(word(value), 0x1224)) == (text, reach)


def test_an_instruction_that_capstone_lacks_is_spelled_from_the_table():
    assert CODE.text(word(0xDAC02020), 0) == "abs x0, x1"


def test_a_branch_is_aimed_only_as_far_as_it_reaches():
    tbz = word(0x36180040)
    assert CODE.reach(CODE.aim(tbz, 0x100, 0x80), 0x100).destination == 0x80
    assert CODE.aim(tbz, 0, 0x8000) is None


@pytest.mark.parametrize(
    ("value", "opposite"),
    [(0x54000041, "b.eq #8"), (0xB4000040, "cbnz x0, #8"), (0x37180040, "tbz w0, #3, #8")],
)
def test_a_condition_is_negated(value, opposite):
    assert CODE.text(CODE.negate(word(value)), 0) == opposite


def test_a_pointer_goes_back_by_up_to_24_bits():
    code = CODE.advance(CODE.stack_pointer, -0x12340)
    assert [CODE.text(code[at : at + 4], 0) for at in (0, 4)] == [
        "sub sp, sp, #0x12, lsl #12",
        "sub sp, sp, #0x340",
    ]
    assert CODE.advance(CODE.stack_pointer, 1 << 24) is None


@pytest.mark.parametrize(
    ("value", "kind", "text"),
    [
        (0x90000000, 275, "adrp x0, #0x345000"),
        (0x91000000, 277, "add x0, x0, #0x670"),
        (0xF9400000, 286, "ldr x0, [x0, #0x670]"),
        (0x3DC00000, 299, "ldr q0, [x0, #0x670]"),
        (0xF2A00000, 266, "movk x0, #0x34, lsl #16"),
        (0x94000000, 283, "bl #0x345670"),
        (0x54000001, 280, "b.ne #0x100ffc"),  # Out of reach, so as far away as can be.
    ],
)
def test_relocations(value, kind, text):
    section = bytearray(word(value))
    CODE.relocate(section, 0, kind, 0x200FFC, 0x345670)
    assert CODE.text(bytes(section), 0x200FFC) == text


def test_registers_go_by_their_usual_names():
    names = ("v3", "lr", "fp", "z31", "p2", "nzcv", "xzr", "fpcr", "rax")
    assert [str(SOURCE.register(name)) for name in names] == [
        *["q3", "x30", "x29", "z31", "p2", "nzcv"],
        *["None"] * 3,
    ]


def test_a_hash_starts_a_comment_only_at_the_start_of_a_line():
    assert re.search(SOURCE.line_comment, "  # LLVM-MCA-BEGIN")
    assert re.search(SOURCE.line_comment, "add x0, x0, #1 // one").start() == 15
