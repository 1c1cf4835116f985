from collections import Counter

import pytest

from opbench.snippets.sources.block_files import read_blocks
from opbench.snippets.sources.hex_text import parse_hex
from opbench.targets.errors import InputError
from support.mutations import mutations

ADD, IMUL = b"\x48\x01\xd8", b"\x48\x0f\xaf\xc3"


@pytest.mark.parametrize(
    "text",
    [
        "4801d8",
        "4801D8",
        "48 01 d8",
        "48,01,d8",
        "0x4801d8",
        "0x48, 0x01, 0xd8",
        "{0x48, 0x1, 0XD8,}",
        "0x480x010xd8",
        r'"\x48\x01\xd8"',
        "48:01:d8",
        "00000000: 4801 d8",
        "00000010: 4801 d8                                  H..",
        "00000000: 4801  H.\n00000002: d8    .\n",
        "00000000  48 01 d8                                          |H..|\n00000003\n",
        "0000000 48 01 d8\n0000003\n",
        "0x401000 <sum+4>:\t0x48\t0x01\t0xd8",
        "\t48\xa001\r\nd8\n",
    ],
)
def test_hex_is_read_however_it_is_spelt(text):
    assert parse_hex(text) == ADD


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("48 01 zz", "offset 2: 'zz' is not hex"),
        ("4801d", "offset 2: half a byte"),
        ("48 1 d8", "offset 1: half a byte"),
        ("0000000 0148 00d8\n0000003", "bytes may be swapped"),
        ("00000000: 43d80148  H..C", "bytes may be swapped"),
        ("00000000: 4801\n00000010: d8", "offset 00000010 does not follow"),
        ("00000000  90 90  |..|\n*\n00000020", "give the tool -v"),
        pytest.param("90 " * 200_000, "past the limit of 64 KiB", id="too long"),
        (" ", "there are no bytes"),
    ],
)
def test_bad_hex_gives_the_offset(text, message):
    with pytest.raises(InputError, match=message):
        parse_hex(text)


@pytest.mark.parametrize(
    "text",
    [
        "4801d8\n480fafc3",
        "4801d8,0.5\n\n480fafc3,12\n",
        "block,weight\n4801d8,1\n480fafc3,2\n",
        "Blocks of a program\n\ncode;count\n4801d8;0,5\n480fafc3;1,5\n;\n",
        '"code","count"\n"48 01 d8","1"\n"48,0f,af,c3","2"\n',
        "# a comment\n4801D8\t1\n480FAFC3\t2\n",
        "0x48,0x01,0xd8,12\n0x48,0x0f,0xaf,0xc3,13\n",
        "4801d8 0.25\n480fafc3 1e-05\n",
        "4801d8\n480f af c3\n",
        "4801d8 12\n480fafc3 100\n",
        "4801d8  first\n480fafc3  second\n",
        "4801d8,50\n480fafc3,90\n",
        "number,hex\n52,4801d8\n53,480fafc3\n",
        "Block;Weight;Code (hex);\n52;0,5;4801d8;\n53;1,5;480fafc3;\n",
        "Two blocks\n\nname\tcalls\tHex\nadd\t12\t48 01 d8\nface\t34\t48 0f af c3\n",
        'block,bytes,title\n52,"48,01,d8","a, b"\n53,"48,0f,af,c3",c\n',
        "id hex\n52 4801d8\n53 480fafc3\n",
        "1,4801d8\n2,480fafc3\n",
        "what,how\nsum,4801d8\nproduct,480fafc3\n",
    ],
)
def test_a_file_gives_its_column_of_code(text):
    assert [block.code for block in read_blocks(text, "f")] == [ADD, IMUL]


@pytest.mark.parametrize(
    "text", ["52,4801d8\n53,480fafc3", "9f3a,4801d8\n77c1,480fafc3", "52 4801d8\n53 480fafc3"]
)
def test_two_columns_that_could_be_code_get_a_question(text):
    with pytest.raises(InputError, match="heads their column `hex`"):
        list(read_blocks(text, "f"))


def test_a_dump_is_no_file_of_blocks():
    with pytest.raises(InputError, match="its lines start with offsets"):
        list(read_blocks("00000000: 4801 d8  H..\n", "f"))


def test_a_count_after_a_block_of_one_byte_is_not_code():
    assert [block.code for block in read_blocks("4801d8,12\n90,12\n", "f")] == [ADD, b"\x90"]


def test_a_bad_line_costs_only_itself():
    first, bad, last = read_blocks("4801d8\n48zz\n480fafc3\n", "f")
    assert (first.code, bad.reason, last.name) == (ADD, "f:2: offset 0: '48zz' is not hex", "f:3")


def test_a_damaged_first_block_is_not_taken_for_a_header():
    bad, good = read_blocks("block,weight\nx4801d8,0.5\n480fafc3,0.5\n", "f")
    assert (bad.reason, good.code) == ("f:2: offset 0: 'x4801d8' is not hex", IMUL)


def test_a_file_without_blocks_is_refused():
    with pytest.raises(InputError, match="f: no line starts with a block in hex"):
        list(read_blocks("name,weight\n", "f"))


@pytest.mark.parametrize("read", [parse_hex, lambda text: list(read_blocks(text, "f"))])
def test_damaged_text_is_read_or_refused(read):
    endings = Counter()
    samples = (
        '4801d8,12\n"48 0f af c3";0x90\n\\x48\\x01\n',
        'id,hex\n10,4801d8\n11,"48 0f af c3"\n',
        "00000000: 4801 d848  H..H\n00000004: 0faf c3    ...\n",
    )
    for text in (damaged for sample in samples for damaged in mutations(sample, 1000)):
        try:
            endings["read"] += bool(read(text))
        except InputError:
            endings["refused"] += 1
    assert endings.total() == 3000
    assert endings["read"] > 100
