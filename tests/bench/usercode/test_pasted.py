"""What people paste, and what other toolchains write."""

import subprocess

import pytest

from opbench.bench.usercode.inputs import Input, InputKind, Reading, gather
from opbench.snippets.blocks.straighten import read_block
from opbench.snippets.sources.names import demangled
from support.user_code import loops_in
from support.x86 import X86

SCALE = """
extern int rounds;
namespace audio { float gain(const float *a, long n) {
    float s = 0;
    #pragma nounroll
    for (long i = 0; i < n; i++) s = s * 0.25f + a[i];
    return s;
} }
extern "C" int pick(int x, int (*f)(int)) {
    switch (x) {
    case 0: return f(1) + 1; case 1: return f(x) * 3; case 2: return rounds; case 3: return f(9) - 2; }
    return 0;
}
"""
BLEND = (
    "unsigned blend(const unsigned *a, long n) { unsigned s = 1; while (n--) s = s * s ^ *a++; return s; }"
)


@pytest.fixture
def read(tmp_path):
    def sources(text, name="a.s", **reading):
        (tmp_path / name).write_text(text)
        found = gather(X86, [Input(InputKind.FILE, str(tmp_path / name))], Reading(**reading))
        return [x.source for x in found]

    return sources


def loops(sources):
    return [(name.partition("a.s:")[2], what) for name, what in loops_in(sources)]


def output(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def test_compiler_explorers_cpp_is_read_under_its_names(read):
    text = """
io::Sink::~Sink():
        mov     QWORD PTR [rdi], OFFSET FLAT:vtable for io::Sink+16
        ret
io::Sink::~Sink():
        jmp     operator delete(void*, unsigned long)@PLT
long io::mix<long, 3>(std::span<long, 8ul>) [clone .isra.0]:     # @io::mix
.L2:
        add     rax, QWORD PTR (anonymous namespace)::salt[0+rdx*8]
        xor     rax, qword ptr [rip + io::seed+8]
        dec     rdx
        jne     .L2
        ret
"""
    name = "long io::mix<long, 3>(std::span<long, 8ul>) [clone .isra.0]+0x0 (.L2)"
    found = loops(read(text))
    assert [x for x, _ in found] == ["io::Sink::~Sink()", "io::Sink::~Sink()", name]
    assert found[2][1] == "add xor dec jne"


@pytest.mark.parametrize(
    "call",
    [
        "call    qword ptr [rip + <[u8; 4] as core::fmt::Debug>::fmt::h00112233aabbccdd@GOTPCREL]",
        "call    <[u8; 4] as core::fmt::Debug>::fmt::h00112233aabbccdd",
    ],
)
def test_compiler_explorers_rust_is_read_without_its_hashes(read, call):
    text = f"""
example::tally::{{{{closure}}}}::h8899aabbccddeeff:
.LBB3_1:
        cmp     rcx, rsi
        jae     .LBB3_2
        add     al, byte ptr [rdi + rcx]
        inc     rcx
        jmp     .LBB3_1
.LBB3_2:
        {call}
        ud2
example::zero:
        xor     eax, eax
        ret
"""
    assert loops(read(text)) == [
        ("example::tally::{{closure}}+0x0 (.LBB3_1)", "cmp jae add inc nop"),
        ("example::zero", "xor"),
    ]
    assert loops(read(text, symbols=["zero"])) == [("example::zero", "xor")]


def test_a_call_is_refused_under_the_name_that_was_written(read):
    ((_, reason),) = loops(read("f(int):\n  call  log::write(char const*, int)\n  ret\n"))
    assert "calls log::write(char const*, int), which" in reason


@pytest.mark.parametrize("triple", ["x86_64-apple-macos", "x86_64-pc-windows-msvc", "x86_64-w64-mingw32"])
@pytest.mark.parametrize("flag", ["-g", "-masm=intel"])
def test_clangs_output_for_other_systems_keeps_its_loops_and_constants(program, read, triple, flag):
    text = output(program("clang"), "-O2", flag, "-target", triple, "-xc++", "-S", "-o-", "-", input=SCALE)
    loop, other = read(text)
    assert ("audio::gain(float const" in loop.name, other.name.endswith("pick")) == (True, True)
    block = read_block(X86, loop)
    assert {"mulss", "addss"} <= {x.instruction.form.mnemonic for x in block.steps}
    (constant,) = (x.data for x in (*block.setup, *block.steps) if x.data)
    held = (data[constant - at :][:4] for at, data in loop.patches if 0 <= constant - at < len(data))
    assert list(held) == [bytes.fromhex("0000803e")]


@pytest.mark.parametrize("flags", [None, "-C symbol-mangling-version=v0"])
def test_rust_is_built_with_its_small_functions_too(program, read, flags):
    program("rustc")
    text = "pub fn spin(a: &[u64]) -> u64 { let mut s = 7u64; for x in a { s = s.wrapping_mul(s) ^ x; } s }"
    found = read(text, "my-crate.rs", flags=flags, symbols=["spin"])
    assert {x.name.partition(".rs:")[2].partition("+")[0] for x in found} == {"my_crate::spin"}
    assert all("imul" in mnemonics for _, mnemonics in loops_in(found))


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN3geo4areaEPKfl", "geo::area(float const*, long)"),
        ("__Z4areav", "area()"),
        ("?area@@YAHH@Z", "int __cdecl area(int)"),
        ("_ZN3geo4area17h0011223344556677E", "geo::area"),
        ("_ZN31_$LT$T$u20$as$u20$geo..Area$GT$3sum17h0011223344556677E", "<T as geo::Area>::sum"),
        ("_RNvC3geo4area", "geo::area"),
        ("_Zebra", "_Zebra"),
        ("_Run", "_Run"),
    ],
)
def test_names_are_demangled(symbol, name):
    assert demangled(symbol) == name


@pytest.mark.parametrize(
    "command",
    [
        "objdump -d lib.a",
        "objdump -dF a.o",
        "objdump -dr --no-addresses a.o",
        "llvm-objdump-19 -d lib.a",
        "llvm-objdump-19 -d --symbolize-operands a.o",
        "llvm-objdump-19 -d --no-leading-addr a.o",
        "llvm-objdump-19 -d --no-leading-addr --symbolize-operands a.o",
    ],
)
def test_rarer_listings_give_the_bytes_of_the_object(program, read, tmp_path, command):
    output(program("gcc"), "-O2", "-xc", "-c", "-o", tmp_path / "a.o", "-", input=BLEND)
    output(program("ar"), "rc", "lib.a", "a.o", cwd=tmp_path)
    (wanted,) = gather(X86, [Input(InputKind.FILE, str(tmp_path / "a.o"))], Reading())
    tool, *arguments = command.split()
    (loop,) = read(output(program(tool), *arguments, cwd=tmp_path))
    assert (loop.code, loop.origin % 64) == (wanted.source.code, wanted.source.origin % 64)
    assert ":blend+0x" in loop.name


def test_gos_listing_is_read_from_its_bytes_even_where_go_cannot_decode_them(read):
    rows = [
        ("c5", "?"),
        ("fd", "STD"),
        ("fe", "?"),
        ("c1", "?"),
        ("4883e801", "SUBQ $0x1, AX"),
        ("75f6", "JNE main.(*T).wide(SB)"),
        ("c3", "RET"),
    ]
    text, address = "TEXT main.(*T).wide(SB) /app/t.go\n", 0x47A000
    for code, words in rows:
        text += f"  t.go:12\t\t{address:#x}\t\t{code}\t\t{words}\t\n"
        address += len(code) // 2
    assert loops(read(text)) == [("main.(*T).wide+0x0 (0x47a000)", "vpaddd sub jne")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "[Verified Entry Point]\n  # {method} 'sum' '([I)I'\n  0x00007f01: mov %eax,-0x14000(%rsp\n",
            "HotSpot",
        ),
        (
            "; Assembly listing for method P:Sum():int\nG_M100_IG01:\n  mov rax, gword ptr [rcx]\n",
            ".NET's JIT",
        ),
        ("--- Optimized code ---\nkind = TURBOFAN\n", "V8's JIT"),
        ("TEXT ·sum(SB), NOSPLIT, $0-24\n\tMOVQ a+0(FP), SI\n", "Go's own assembly"),
        ("define i32 @f(i32 %x) {\n  ret i32 %x\n}\n", "LLVM IR"),
        ("int f(int x) {\n  return x;\n}\n", "ends in .c or .cpp"),
        ("TEXT main.f(SB) a.go\n  a.go:1\t0x1000\taa0103e0\tMOVD R1, R0\n", "looks like AArch64 code"),
        ("a.o: file format elf64-x86-64\n<f>:\n\tjle <f+0x20>\n", "only from its bytes"),
    ],
)
def test_a_format_that_is_not_read_is_named(read, text, words):
    (found,) = read(text)
    assert words in found.reason


def test_llvm_mcas_latencies_hold_until_they_are_taken_back(read):
    text = "nop\n# LLVM-MCA-LATENCY 25\nimul rax, rbx\nnop\n# LLVM-MCA-LATENCY\nadd rax, rcx\n"
    assert read_block(X86, *read(text)).given_latencies == {1: 25, 2: 25}
    assert "a whole number of cycles" in read(text.replace("25", "soon"))[0].reason
