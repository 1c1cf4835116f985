import re
from collections import Counter

import pytest

from opbench.snippets.sources.annotations import read_annotations
from opbench.snippets.sources.lines import split_lines
from opbench.snippets.sources.source import Annotations
from opbench.targets.errors import InputError
from opbench.targets.user_code import user_code
from support.mutations import mutations
from support.x86 import X86

RULES = user_code(X86).source


def read(text):
    return read_annotations(split_lines(text.replace("@", "# LLVM-EXEGESIS-"), "a.s", "#"), RULES)


@pytest.mark.parametrize(
    ("arguments", "content"),
    [
        ("RAX 42", "4200000000000000"),
        ("RAX ff", "ff00000000000000"),
        ("K1 80", "8000000000000000"),
        ("XMM1 80", "80" + "ff" * 15),
        ("rax 0x00ff", "ff00000000000000"),
        ("CX 8001", "0180"),
        ("XMM1 42", "42" + "00" * 15),
    ],
)
def test_defreg_is_hex_and_only_a_vector_is_sign_extended(arguments, content):
    assert [value.hex() for value in read(f"@DEFREG {arguments}").registers.values()] == [content]


def test_defreg_without_a_value_leaves_the_choice_to_us():
    assert read("@DEFREG RAX\n@LIVEIN RBX") == Annotations()


def test_the_scratch_register_points_at_a_megabyte():
    found = read("@LIVEIN RDI")
    (region,) = found.regions
    assert region.size == 1 << 20
    assert region.addresses == (int.from_bytes(found.registers[X86.registers["rdi"]], "little"),)


def test_sizes_and_mappings_are_decimal_and_the_snippet_address_is_hex():
    found = read("@MEM-DEF a 4096 7fffffff\n@MEM-MAP a 65536\n@MEM-MAP a 131072\n@SNIPPET-ADDRESS 100000")
    assert found.regions == ((4096, b"\xff\xff\xff\x7f", (0x10000, 0x20000), None),)
    assert found.address == 0x100000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@DEFREGS RAX 1", "unknown annotation"),
        ("# LLVM_EXEGESIS_DEFREG RAX 1", "unknown annotation"),
        ("# LLVM-EXEGESIS DEFREG RAX 1", "unknown annotation"),
        ("# OPBENCH-SETS 01 rax", "unknown annotation"),
        ("@DEFREG", "expected LLVM-EXEGESIS-DEFREG REGISTER [HEX]"),
        ("@LIVEIN RDI RSI", "expected LLVM-EXEGESIS-LIVEIN REGISTER"),
        ("@DEFREG RZX 1", "RZX is not a register"),
        ("@DEFREG RAX 1g", "'1g' is not a number in hex"),
        ("@DEFREG GS ffffffffffff", "no process can have a segment at that address"),
        ("@DEFREG AL 100", "the value does not fit in al"),
        ("@MEM-DEF b 0 00", "the size must be at least 1"),
        ("@MEM-DEF b 16 123", "the value must be a whole number of bytes"),
        ("@MEM-DEF a 16 00", "a is defined twice"),
        ("@MEM-DEF b 99999999999 00", "more memory than the limit of 64 MiB"),
        ("@MEM-MAP b 65536", "no LLVM-EXEGESIS-MEM-DEF above defines b"),
        ("@MEM-MAP a 100", "the address is not a multiple of the page size"),
        ("@MEM-MAP a 65536", "it overlaps"),
        ("@SNIPPET-ADDRESS 0", "no process can map that address"),
        ("@LOOP-REGISTER XMM0", "a loop counts in a general register"),
    ],
)
def test_a_bad_annotation_is_an_error_with_its_line(text, message):
    with pytest.raises(InputError, match=re.escape(f"a.s:3: {message}")):
        read(f"@MEM-DEF a 4096 00\n@MEM-MAP a 65536\n{text}")


def test_prose_about_the_tools_is_a_comment():
    assert read("# llvm-exegesis-19 reads 3 here\n# opbench-0.1 agrees") == Annotations()


def test_damaged_annotations_are_read_or_refused():
    text = (
        "@DEFREG XMM1 42\n@LIVEIN RDI\n@MEM-DEF a 4096 ff\n@MEM-MAP a 65536\n@SNIPPET-ADDRESS 20000\n"
        "@LOOP-REGISTER R8\n# OPBENCH-SET 0x01 rax ymm2\n# OPBENCH-MEMORY 0x01\n# OPBENCH-INSTANCES 4\n"
    )
    endings = Counter()
    for damaged in mutations(text, 3000):
        try:
            endings[type(read(damaged))] += 1
        except InputError:
            endings[InputError] += 1
    assert endings[Annotations] > 100
    assert endings[InputError] > 100
