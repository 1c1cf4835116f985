import re
import subprocess
from contextlib import closing

import pytest

from opbench.snippets.sources.bulk import check_size
from opbench.snippets.sources.reader import Reader
from opbench.targets.errors import InputError
from support.user_code import assembled
from support.x86 import X86

ADD, IMUL = "4801d8", "480fafc3"
C_SOURCE = """
long product(long a, long b) { return a * b; }
float scaled(float x) { float sum = 0; for (int i = 0; i < x; i++) sum += 1.5f; return sum; }
"""


@pytest.fixture(scope="module")
def read():
    with closing(Reader(X86)) as reader:
        yield lambda text: list(reader.assembly(text, "a.s", "a.s"))


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("add rax, rbx", ADD),
        ("addq %rbx, %rax", ADD),
        ("\n\tADD\tRAX,\xa0RBX  # the sum\n\n", ADD),
        ("/* two\nlines */ ADDQ %RBX, %RAX // the sum", ADD),
        ("add rax, rbx; imul rax, rbx", ADD + IMUL),
        (".intel_syntax noprefix\nadd rax, rbx\n.att_syntax\nimulq %rbx, %rax", ADD + IMUL),
        ("cltq", "4898"),
        ("add rax, rbx\n; sqrtsd xmm0, xmm1", ADD),
        ("  ;; addq %rcx, %rdx\naddq %rbx, %rax", ADD),
        ("add rax, rbx\t; lfence", ADD),
        ("add rax, rbx ; it's /* the sum", ADD),
        ("add rax, rbx ; add the two", ADD),
        ("; the product\nimul rax, rbx; lfence\nadd rax, rbx ; dec rcx", IMUL + ADD),
        ("add rax, rbx ;\nimul rax, rbx;", ADD + IMUL),
        ("lock; incl (%rax)", "f0ff00"),
        ("; copies\nrep ; movsb", "f3a4"),
        ("; two\naddq %rbx, %rax ; imulq %rbx, %rax", ADD + IMUL),
        ("addq %rbx, %rax   ; the sum", ADD),
        ("# llvm-mca-19 and llvm-mca agree\n# loop-carried\nadd rax, rbx", ADD),
        ("imul rax, rbx\n# LLVM-MCA-END\nadd rax, rbx", IMUL),
        ("nop\n; LLVM-MCA-BEGIN\nadd rax, rbx\n; LLVM-MCA-END\nnop", ADD),
        ("add al, 10", "040a"),
        ("add al, 0FFh", "04ff"),
        ("and al, ~0x80", "247f"),
        ("movsx rax, DWORD PTR [rdi]", "486307"),
        ("jmp .", "ebfe"),
        ("jmp $", "ebfe"),
        (".rept 2\nadd rax, rbx\n.endr", ADD + ADD),
        (".cfi_def_cfa_offset 16\n.loc 1 2 3\n.L3:\nadd rax, rbx\n.size f, .-f", ADD),
        ("sum(int const*, int):\n  add rax, rbx", ADD),
        ('.LC0:\n.string "a;b#c"\nf:\nadd rax, rbx\n.LC1:\n.long 0\n.long 1', ADD),
        ("here:\n.byte 0x48, 0x01, 0xd8", ADD),
    ],
)
def test_text_assembles_as_it_is_meant(read, text, code):
    assert [source.code.hex() for source in read(text)] == [code]


def test_a_comment_that_could_pass_for_code_is_told(read):
    assert read("nop\nadd rax, rbx  ; lfence")[0].notes == ("line 2: `; lfence` is read as a comment",)


def test_an_argument_of_one_line_has_no_comment_after_a_single_space():
    with closing(Reader(X86)) as reader:
        (source,) = reader.text("add rax, rbx ; imul rax, rbx", "--asm", "a", is_argument=True)
    assert source.code.hex() == ADD + IMUL


def test_code_of_another_isa_is_named(read):
    assert re.search("looks like AArch64.*opbench predict", read("fmla v0.4s, v1.4s, v2.4s")[0].reason)


@pytest.mark.parametrize(
    ("piece", "count", "limit"),
    [
        ("nop\n", 70_000, "64 KiB"),
        ("nop;", 70_000, "64 KiB"),
        (".byte 1, 2, 3, 4\n", 20_000, "64 KiB"),
        ("  1f:\tnop\n", 70_000, "64 KiB"),
        ("again: nop\n", 260_000, "250,000 instructions"),
        ("\n", 1_000_001, "1,000,000 lines"),
    ],
)
def test_code_far_past_a_limit_is_refused_before_it_is_read(piece, count, limit):
    with pytest.raises(InputError, match=f"past the limit of {limit}"):
        check_size(piece * count, "a.s")


def test_a_large_table_of_constants_is_no_code(read):
    text = "table:\n" + (".quad " + "1, " * 999 + "1\n") * 70 + "f:\nadd rax, rbx"
    check_size(text, "a.s")
    assert read(text)[0].code.hex() == ADD


def test_the_syntax_can_be_overruled():
    assert assembled("add rax, rbx", "att")[0].reason.startswith("a.s:1: ")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("frob rax", "invalid instruction mnemonic"),
        ("add rax", "operand"),
        ("mov rax, rbx, rcx", "operand"),
        ("add rax, rbx, rcx", "too many operands"),
        ("negq %rax, %rbx", "too many operands"),
        ("mov r16, rax", "APX"),
        ("add al, 300", "the immediate does not fit in 8 bits"),
        ("addb $-129, %al", "the immediate does not fit in 8 bits"),
        ("mov eax, 0x100000000", "the immediate does not fit in 32 bits"),
        ("add rax, rbz", "neither a register nor a defined symbol"),
        ("add rax, rbx; the sum", "a `;` with no space before it separates instructions"),
        ("add rax, rbx ; dec rcx", "could start a comment or another instruction"),
        ("add rax, rbx ; dek rcx", "could start a comment or another instruction"),
        (
            "addq %rbx, %rax    ; pause",
            "Start a comment with `//`, or give the instruction a line of its own",
        ),
        (".code32", "only 64-bit code"),
        (".code16gcc", "only 64-bit code"),
        ("# LLVM-MCA-ENDS", "malformed marker"),
        ("# LLVM_MCA_BEGIN sum", "malformed marker"),
        ("# llvm-mca begin", "malformed marker"),
        ("// LVM-MCA-END", "malformed marker"),
        ("# OSACA-START", "malformed marker"),
        ('.include "a.s"', ".include is refused"),
        ('.INCBIN "a.s"', ".incbin is refused"),
        (".fill 1000000000, 1, 0x90", "past the limit"),
        (".fill 1<<30, 1, 0x90", "past the limit"),
        (".rept 1000; .rept 1000; nop; .endr; .endr", "past the limit"),
        ("# LLVM-MCA-END sum", "no such region is open"),
        ("/* never", "never closed"),
    ],
)
def test_an_error_gives_the_file_line_and_text(read, line, message):
    try:
        (reason,) = (source.reason for source in read(f"nop\n\n{line}\nnop"))
    except InputError as error:
        reason = str(error)
    assert re.fullmatch(f"a.s:3: .*{re.escape(message)}.*: {re.escape(' '.join(line.split()))}", reason)


def test_a_macro_cannot_include_a_file(read, tmp_path):
    (tmp_path / "other.s").write_text("nop\n")
    (source,) = read(f'.macro get how\n.\\how "{tmp_path}/other.s"\n.endm\nget include')
    assert ".include and .incbin are refused" in source.reason


def test_a_computed_size_meets_the_limit_too(read):
    assert "past the limit" in read("size = 5000000\n.fill size, 1, 0x90")[0].reason


def test_each_marked_region_is_a_snippet(read):
    text = "nop\n# LLVM-MCA-BEGIN a\nadd rax, rbx\n# LLVM-MCA-BEGIN b\nimul rax, rbx\n"
    found = read(text + "# LLVM-MCA-END a\nnop\n# LLVM-MCA-END b\nret")
    assert [(x.name, x.code.hex()) for x in found] == [("a.s:a", ADD + IMUL), ("a.s:b", IMUL + "90")]


def test_a_bad_snippet_in_a_file_costs_only_itself(read):
    bad, good = read("# OPBENCH-SNIPPET one\nfrob\n# OPBENCH-SNIPPET two\nadd rax, rbx")
    assert (bad.name, good.name, good.code.hex()) == ("one", "two", ADD)


@pytest.fixture
def compiled(program, tmp_path):
    def compile_with(*options):
        command = [program("gcc", "clang"), "-O2", *options, "-xc", "-", "-o", tmp_path / "out"]
        subprocess.run(command, input=C_SOURCE, text=True, check=True)
        return tmp_path / "out"

    return compile_with


def elf(path, *symbols):
    with closing(Reader(X86, symbols=symbols)) as reader:
        return reader.elf(str(path))


@pytest.mark.parametrize("options", [[], ["-g", "-masm=intel", "-fverbose-asm", "-fno-pie"]])
def test_compiler_output_gives_the_code_of_its_object(read, compiled, options):
    product, scaled = read(compiled("-S", *options).read_text().replace("\0", ""))
    assert (product.name, scaled.name) == ("a.s:product", "a.s:scaled")
    assert product.code.startswith(elf(compiled("-c", *options), "product")[0].code)
    assert any(b"\0\0\xc0\x3f" in patch.data for patch in scaled.patches)


def test_a_missing_symbol_gets_a_hint(compiled):
    assert "no symbol 'prodct'; did you mean product?" in elf(compiled("-c"), "prodct")[0].reason


def test_regions_of_an_object_lie_between_markers_or_labels(program, tmp_path):
    marker = "movl ${}, %ebx; .byte 0x64, 0x67, 0x90"
    text = f"nop; {marker.format(111)}; addq %rbx, %rax; {marker.format(222)}; a: imulq %rbx, %rax; b: ret\n"
    subprocess.run([program("as"), "-o", tmp_path / "a.o"], input=text, text=True, check=True)
    assert [x.code.hex() for x in (*elf(tmp_path / "a.o"), *elf(tmp_path / "a.o", "a..b"))] == [ADD, IMUL]


def test_an_object_that_is_cut_short_is_refused(compiled):
    path = compiled("-c")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match=r"damaged|cut short"):
        elf(path)
