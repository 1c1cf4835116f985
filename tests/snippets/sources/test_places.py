import subprocess
from contextlib import closing

import pytest

from opbench.snippets.sources.reader import Reader
from support.user_code import assembled, loops_in
from support.x86 import X86

TEXT = """
.globl _ZN4math4workEPi, pick; .type _ZN4math4workEPi, @function
_ZN4math4workEPi: .cfi_startproc; inc %eax
.L26: neg %ebx; jc .L26
.L24: not %ecx; jc .L24
ret; .cfi_endproc; .size _ZN4math4workEPi, .-_ZN4math4workEPi
.type fast, @function; fast: .cfi_startproc; dec %eax; 1: bswap %eax; jc 1b; ret; .cfi_endproc
.type pick, @gnu_indirect_function; pick: .cfi_startproc; lea fast(%rip), %rax; ret; .cfi_endproc
"""
WANTED = {
    "math::work": ["neg jb", "not jb"],
    ".L26..L24": ["neg jb"],
    ".L26...L24": ["neg jb"],
    ".L24": ["not jb"],
    "math::work+0x8": ["not jb"],
    "math::work+2..math::work+8": ["neg jb not"],
    "0x6..0xa": ["not jb"],
    "0x3..0xa": ["a.s: 0x3 is in the middle of an instruction"],
    "0x100": ["a.s: 0x100 is no symbol, and as an address it is outside the code"],
    ".L24..L26": ["a.s: .L24..L26 does not run forwards through one section of code"],
}


def test_a_symbol_is_a_name_a_label_an_offset_or_an_address():
    sources = assembled(TEXT, symbols=list(WANTED))
    assert {
        name: [x for _, x in loops_in([source])] for name, source in zip(WANTED, sources, strict=True)
    } == WANTED


def test_a_resolver_is_not_among_the_functions():
    assert [source.name for source in assembled(TEXT)] == ["a.s:math::work(int*)", "a.s:fast"]


@pytest.mark.parametrize("strip", [[], ["-s"]])
def test_an_ifunc_is_refused_with_the_implementations_that_can_be_named(program, tmp_path, strip):
    command = [
        program("gcc", "clang"),
        "-shared",
        "-nostdlib",
        *strip,
        "-xassembler",
        "-",
        "-o",
        tmp_path / "a.so",
    ]
    subprocess.run(command, input=TEXT, text=True, check=True)

    def read(symbol):
        with closing(Reader(X86, symbols=[symbol])) as reader:
            return reader.elf(str(tmp_path / "a.so"))

    reason = read("pick")[0].reason
    assert "pick is an IFUNC" in reason
    assert [mnemonics for _, mnemonics in loops_in(read(reason.split()[-1]))] == ["bswap jb"]
