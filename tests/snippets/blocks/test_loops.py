import random
from contextlib import closing

import pytest

from opbench.snippets.blocks.loops import loops_of
from opbench.snippets.blocks.straighten import read_block
from opbench.snippets.sources.reader import Reader
from opbench.snippets.sources.source import Function, Source
from support.user_code import loops_in
from support.x86 import X86


@pytest.fixture(scope="module")
def read():
    with closing(Reader(X86)) as reader:
        yield lambda text: list(reader.assembly(text, "a.s", "a.s"))


@pytest.mark.parametrize(
    ("text", "loops"),
    [
        pytest.param("jnz 1f; ret; 1: imul eax, ebx; jc 1b; ret", ["imul jb"], id="after the first return"),
        pytest.param("1: inc eax; 2: neg ebx; jc 2b; dec ecx; jnz 1b; ret", ["neg jb"], id="nested"),
        pytest.param("1: neg eax; jc 1b; 2: not ebx; jc 2b; ret", ["neg jb", "not jb"], id="in a row"),
        pytest.param("call g; 1: neg eax; jc 1b; call h; ret", ["neg jb"], id="between calls"),
        pytest.param(
            "jmp 2f; 1: inc eax; 2: cmp eax, ebx; jl 1b; ret", ["inc cmp jl"], id="entered at its test"
        ),
        pytest.param("jz 2f; 1: inc eax; 2: neg ebx; jc 1b; ret", ["inc neg jb"], id="with two entries"),
        pytest.param(
            "1: jz 2f; neg eax; 2: not ebx; jc 1b; ret", ["je neg not jb"], id="with a branch within"
        ),
        pytest.param(
            "1: jz 2f; neg eax; jc 1b; ret; 2: not eax; jc 1b; ret", ["je neg jb"], id="with two ways round"
        ),
        pytest.param(
            "1: jz 2f; call g; 3: neg eax; jc 1b; ret; 2: not eax; jmp 3b",
            ["je not nop neg jb"],
            id="with a call on one way",
        ),
        pytest.param("1: inc eax; jmp rbx; neg eax; jmp 1b; ret", ["inc nop neg nop"], id="through a table"),
        pytest.param(
            "1: neg eax; call g; jc 1b; ret",
            ["offset 0x2 calls g, which is not part of the snippet"],
            id="with a call on every way",
        ),
        pytest.param("jz 2f; 1: neg eax; ret; 2: not eax; jmp 1b", ["je neg"], id="a jump back is no loop"),
        pytest.param("inc eax; 1: neg ebx; jc 1b", ["inc neg jb"], id="a plain snippet"),
        pytest.param(
            "# LLVM-MCA-BEGIN\ninc eax; 1: neg ebx; jc 1b; ret\n# LLVM-MCA-END", ["inc neg jb"], id="a region"
        ),
    ],
)
def test_the_innermost_loops_are_found(read, text, loops):
    assert [mnemonics for _, mnemonics in loops_in(read(text))] == loops


def test_functions_are_told_by_their_labels_where_the_directives_are_hidden(read):
    text = "sum(int const*):\nnop\n.L3:\nneg eax\njc .L3\nret\nother:\nnot eax\nret"
    assert loops_in(read(text)) == [("a.s:sum(int const*)+0x1 (.L3)", "neg jb"), ("a.s:other", "not")]


def test_a_path_says_what_it_leaves_out_and_keeps_its_data(read):
    (function,) = read("1: jz 2f; call g; jmp 1b; 2: add eax, [rip+x]; jc 1b; ret; .data; x: .long 0")
    block = read_block(X86, *loops_of(X86, function))
    assert "this is one path through the loop, without 2 of its 5 instructions" in block.notes
    assert block.steps[1].data in [patch.address for patch in function.patches]


@pytest.mark.parametrize(
    ("before", "preset"),
    [
        ("mov ebx, 7", ("rbx",)),
        ("mov eax, 7; lea rbx, [rax+rax*2]; mov eax, edi", ("rbx",)),
        ("mov rbx, [rip+x]", ("rbx",)),
        ("mov ebx, 7; call g", ("rbx",)),
        ("jz 2f; mov ebx, 7; jmp 1f; 2: mov ebx, 7", ("rbx",)),
        ("jz 2f; mov ebx, 7; jmp 1f; 2: mov ebx, 8", ()),
        ("jz 1f; mov ebx, 7", ()),
        ("lea rbx, [rdi+7]", ()),
        ("mov rbx, [rip+elsewhere]", ()),
        ("mov r8d, 7; call g", ()),
        ("rdtsc; mov ebx, eax", ()),
        ("xor ecx, ecx; mov edx, 100", ()),
    ],
)
def test_only_what_is_the_same_in_every_call_is_preset(read, before, preset):
    (function,) = read(f"{before}; 1: imul r8, rbx; inc rcx; cmp rcx, rdx; jb 1b; ret; .data; x: .quad 7")
    assert [loop.preset for loop in loops_of(X86, function)] == [preset]


def test_a_step_that_is_set_before_the_loop_counts_as_its_bytes(read):
    (function,) = read("mov ebx, 24; 1: add eax, [rdi]; add rdi, rbx; dec ecx; jnz 1b; ret")
    assert read_block(X86, *loops_of(X86, function)).bytes_per_pass == 24


def test_any_tangle_of_branches_gives_passes_that_only_go_forwards():
    chance, count = random.Random(3), 0
    for _ in range(300):
        pieces = [
            chance.choice([b"\xff\xc0", b"\xf3\xc3", b"\xff\xe0", b"\x74", b"\x72", b"\xeb"])
            for _ in range(12)
        ]
        code = b"".join(
            x.ljust(2, bytes([2 * (chance.randrange(13) - at - 1) % 256])) for at, x in enumerate(pieces)
        )
        for loop in loops_of(X86, Source("f", code, function=Function())):
            if loop.name != "f":
                count += 1
                block = read_block(X86, loop)
                assert all(
                    x.destination is None or x.end <= x.destination <= len(block.code) for x in block.steps
                )
    assert count > 100
