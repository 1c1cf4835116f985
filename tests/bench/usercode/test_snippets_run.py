"""A snippet that checks its own surroundings ends in `ud2` if they are wrong."""

from pathlib import Path

import pytest

from opbench.bench.engine.calibration import Calibration
from opbench.bench.usercode.sampler import SandboxSampler
from opbench.snippets.blocks.loops import loops_of
from support.user_code import assembled
from support.x86 import X86


def expecting(place, value):
    return f"mov r15, {value:#x}; cmp {place}, r15; je 1f; ud2; 1: nop\n"


def test_a_wrong_expectation_is_seen(run):
    assert "SIGILL" in run("@DEFREG RAX 42\n" + expecting("rax", 42)).reason


@pytest.mark.parametrize(
    "text",
    [
        "@DEFREG RAX 42\n" + expecting("rax", 0x42),
        "@DEFREG RAX 80\n" + expecting("rax", 0x80),
        "@DEFREG XMM1 80\nmovq rax, xmm1\n" + expecting("rax", 2**64 - 0x80),
        "@DEFREG GS 2000000\n@MEM-DEF a 4096 09\n@MEM-MAP a 0x2000000\n"
        + expecting("gs:[16]", 0x0909090909090909),
        "@DEFREG FS 3000000\n@MEM-DEF a 4096 05\n@MEM-MAP a 0x3000000\n"
        + expecting("fs:[16]", 0x0505050505050505),
        "@DEFREG ECX 200\n" + expecting("rcx", 0x200) + "rep stosb",
        expecting("rcx", 128) + "rep movsb",
        "@DEFREG XMM1 42\nmovq rax, xmm1\n" + expecting("rax", 0x42),
        "@DEFREG EFLAGS 1\njc 1f; ud2; 1: nop",
        "@DEFREG ZMM20 1\n@DEFREG K1 1\nnop",
        "@LIVEIN RDI\n" + expecting("[rdi]", 0) + expecting("[rdi+0xffff8]", 0),
        "@MEM-DEF a 4096 7fffffff\n@MEM-MAP a 1048576\n" + expecting("[0x100ff8]", 0x7FFFFFFF7FFFFFFF),
        "@MEM-DEF a 4096 00\n@MEM-MAP a 1048576\n@MEM-MAP a 2097152\nmov qword ptr [0x100000], 7\n"
        + expecting("[0x200000]", 7),
        "@SNIPPET-ADDRESS 20000000\ncall 2f; 2: pop rax; shr rax, 16\n" + expecting("rax", 0x2000),
        "@LOOP-REGISTER R8\n@DEFREG R14 5\n" + expecting("r14", 5),
        ".section .rodata\n.LC0: .quad 77\n.text\n" + expecting("[rip+.LC0]", 77),
        ".LC0:\n.quad 77\nf:\n" + expecting("[rip+.LC0]", 77),
    ],
)
def test_a_snippet_finds_what_it_was_promised(run, text):
    assert run(text).reason is None


def test_the_loop_counts_in_the_loop_register(run):
    assert "SIGILL" in run("@LOOP-REGISTER R8\n@DEFREG R8 0\n" + expecting("r8", 0)).reason
    assert run("@LOOP-REGISTER R8\ninc r8").reason == "the snippet writes r8, which is its LOOP-REGISTER"


@pytest.mark.parametrize(
    "text",
    [
        "mov rax, [rdi+rsi*8+0x12340]; mov rbx, [rax+8]; mov [rbx+0x100], rcx",
        "mov rax, fs:[0x28]; mov rcx, fs:[0]; mov rcx, [rcx-8]",
        "push rbp; mov rbp, rsp; sub rsp, 0x48; movaps [rbp-0x20], xmm0",
        "pop rbx; pop rbp; leave",
        "add rdi, 4096; mov rax, [rdi]",
        "div rcx",
        "mov rax, gs:[0x30]",
        "; ".join(f"inc {name}" for name in ["rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp"])
        + "".join(f"; inc r{number}" for number in range(8, 16)),
    ],
)
def test_code_runs_with_no_annotation(run, text):
    result = run(text)
    assert result.reason is None
    assert result.cycles > 0


@pytest.mark.parametrize("step", ["add rdi, 64", "lea rdi, [rdi+64]", "lea rsi, [rdi+64]; mov rdi, rsi"])
def test_a_pointer_that_walks_is_kept_in_the_cache(run, step):
    assert run(f"mov rax, [rdi]; {step}").changes[0].startswith("rdi went back to the start")


def test_a_pointer_that_is_overwritten_is_set_again(run):
    result = run("mov rax, [rdi]; xor edi, edi")
    assert result.disassembly.splitlines()[2].startswith("mov rdi, 0x")
    assert "each pass ends by setting rdi again" in result.changes[0]


def test_a_loop_runs_although_its_guard_would_skip_it(run):
    result = run("@DEFREG RCX 0\ntest ecx, ecx; jz 2f; 1: imul rax, rbx; cmp ecx, 1; jne 1b; 2: nop")
    assert "imul rax, rbx" in result.disassembly


def test_a_loop_gets_the_values_that_the_code_before_it_gives(batch):
    text = (
        ".section .rodata; .LC0: .long 77; .text; mov ebx, 5; shl rbx, 4\n"
        "movd xmm1, [rip+.LC0]; pshufd xmm1, xmm1, 0\n"
        f"3: pextrw eax, xmm1, 6; {expecting('rax', 77)}{expecting('rbx', 80)}dec rdi; jnz 3b; ret"
    )
    # A trap would be a way out of the loop, so a division by zero stands in for it.
    (function,) = assembled(text.replace("ud2", "xor ecx, ecx; div ecx"))
    (loop,) = loops_of(X86, function)
    result = next(batch.measure([loop]))[1].result
    assert result.reason is None
    assert "from the code before the loop: xmm1 = 0x4d in every 4 bytes, rbx = 0x50" in result.changes


def test_llvm_mcas_latency_is_said_to_be_ignored(run):
    assert run("# LLVM-MCA-LATENCY 30\nimul rax, rax").changes[0].startswith("LLVM-MCA-LATENCY is ignored")


def test_what_a_branch_skips_is_not_counted(run):
    result = run("xor eax, eax; jz 1f; imul rbx, rbx; 1: nop")
    assert [x.skipped for x in result.instructions] == [False, False, True, False]
    assert result.ipc * result.cycles == pytest.approx(3, rel=0.01)


def test_an_instruction_that_the_cpu_lacks_is_named(run):
    if "avx512f" in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("this CPU has AVX-512")
    assert run("vaddps zmm0 {k1}, zmm1, zmm20").reason.endswith("this CPU or kernel lacks avx512f")


def test_denormal_values_make_a_figure_unstable(run):
    result = run("@DEFREG XMM1 42\nmulss xmm0, xmm1")
    assert (result.stable, result.note) == (False, "values became denormal")


@pytest.mark.parametrize(
    ("text", "is_dense"), [("mov rax, [rdi]", True), ("imul rax, rax; imul rax, rax", False)]
)
def test_dense_code_is_warmed_up_for_as_long_as_the_host_needs(run, monkeypatch, text, is_dense):
    orders, ask = [], SandboxSampler._ask

    def noted(sampler, method, seconds, arguments):
        orders.extend(x[-1] for x in arguments.values() if method == "visit")
        return ask(sampler, method, seconds, arguments)

    monkeypatch.setattr(Calibration, "warming_cycles", property(lambda _: 200_000))
    monkeypatch.setattr(SandboxSampler, "_ask", noted)
    result = run(text)
    assert result.cycles > 0
    assert not result.stable or (orders[-1].warming > 0) == is_dense
