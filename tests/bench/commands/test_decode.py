import random
import struct

import pytest

from support.commands import called
from support.runs import needs_x86_model

KEYS = {
    "register": ("dwarf", "size", "offset"),
    "memory": ("dwarf", "offset", "size", "index_dwarf", "scale"),
    "constant": ("value",),
}


@pytest.fixture
def decode(capsys, tmp_path):
    def of(code, target, *options):
        (tmp_path / "code.bin").write_bytes(bytes.fromhex(code))
        return called(capsys, "decode", tmp_path / "code.bin", "--target", target, *options)

    return of


def x86(*values):
    return pytest.param("x86-64", *values, marks=needs_x86_model)


@pytest.mark.parametrize(
    ("target", "code", "form", "operands"),
    [
        x86("8a648ff8", "mov reg8h, mem8", [("register", 0, 8, 8), ("memory", 5, -8, 8, 2, 4)]),
        x86("bb07000000", "mov reg32, imm32", [("register", 3, 32, 0), ("constant", 7)]),
        x86(
            "55",
            "push reg64",
            [("register", 6, 64, 0), ("memory", 7, -8, 64, None, None), ("register", 7, 64, 0)],
        ),
        (
            "aarch64",
            "207862b8",
            "ldr reg32, [reg64, reg64, lsl #2]",
            [("register", 0, 32, 0), ("memory", 1, 0, 32, 2, 4)],
        ),
        (
            "aarch64",
            "2304c13c",
            "ldr q, [reg64], imm",
            [("register", 67, 128, 0), ("memory", 1, 0, 128, None, None), ("register", 1, 64, 0)],
        ),
    ],
)
def test_each_operand_has_its_location(decode, target, code, form, operands):
    (found,) = decode(code, target, "--json").json["instructions"]
    assert (found["offset"], found["form"]) == (0, form)
    assert [(x["kind"], *map(x.get, KEYS[x["kind"]])) for x in found["operands"]] == operands


def test_a_register_is_live_if_any_path_reads_it_unwritten(decode):
    # mov x3, x4; cbz x0, +8; mov x1, #1; add x0, x1, x3
    found = decode("e30304aa 400000b4 210080d2 2000038b", "aarch64", "--json").json
    assert [x["register"] for x in found["live_in"]] == ["x4", "x0", "x1"]
    assert [x["register"] for x in found["live_out"]] == ["x3", "x1", "x0"]


@needs_x86_model
def test_what_precedes_bytes_that_are_no_code_is_listed(decode):
    done = decode("64488b042528000000 06", "x86-64")
    assert "memory at fs + 40, 64 bits" in done.out
    assert (done.status, "offset 9: the bytes 06 do not decode" in done.err) == (2, True)


def test_a_module_s_problem_is_told_with_its_offset(decode):
    words = (0x07230203, 0x10000, 0, 9, 0, 2 << 16 | 17, 1, 3 << 16 | 21, 1, 32)
    done = decode(struct.pack("<10I", *words).hex(), "spirv")
    assert done.out.split() == ["14", "OpCapability", "Shader", "1c", "%1", "=", "OpTypeInt", "32"]
    assert (done.status, "offset 28 (0x1c): OpTypeInt has too few operands" in done.err) == (2, True)


@pytest.mark.parametrize("target", [pytest.param("x86-64", marks=needs_x86_model), "aarch64"])
def test_random_bytes_are_listed_or_refused(capsys, tmp_path, target):
    chance = random.Random(2)
    (tmp_path / "b.csv").write_text("".join(f"{chance.randbytes(8).hex()}\n" for _ in range(300)))
    found = called(capsys, "decode", "--blocks", tmp_path / "b.csv", "--target", target, "--json").json
    assert len(found["snippets"]) == 300
    assert len(found["instructions"]) > 100


def test_a_file_with_no_code_is_refused(decode):
    done = decode("", "aarch64")
    assert (done.out, "code.bin: there are no instructions" in done.err) == ("", True)


def test_the_zero_register_does_not_have_the_number_of_the_stack_pointer(decode):
    # mov x0, xzr; mov w0, wzr; mov x0, sp
    found = decode("e0031faa e0031f2a e0030091", "aarch64", "--json").json["instructions"]
    assert [x["operands"][1]["dwarf"] for x in found] == [None, None, 31]
