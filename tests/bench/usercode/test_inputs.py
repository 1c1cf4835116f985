import subprocess

import pytest

from opbench.bench.usercode.inputs import Input, InputKind, Reading, gather
from opbench.snippets.blocks.straighten import read_block
from support.commands import called
from support.x86 import X86

C_SOURCE = """
unsigned long stir(const unsigned short *p, unsigned long n) {
    unsigned long state = SEED;
    for (unsigned long i = 0; i < n; i++) state = (state ^ p[i]) * 0x9e3779b97f4a7c15;
    return state;
}
"""


def sources(*paths, **reading):
    inputs = [Input(InputKind.FILE, str(path)) for path in paths]
    return [item.source for item in gather(X86, inputs, Reading(**reading))]


@pytest.mark.parametrize(("compiler", "suffix"), [("gcc", ".c"), ("clang", ".cpp")])
def test_source_assembly_object_and_library_give_the_same_loops(program, tmp_path, compiler, suffix):
    (source := tmp_path / f"a{suffix}").write_text(C_SOURCE)
    for option, name in ("-S", "a.s"), ("-c", "a.o"), ("-shared", "a.so"):
        command = [program(compiler), "-O2", "-DSEED=5", "-nostdlib", option, source, "-o", tmp_path / name]
        subprocess.run(command, check=True)
    paths = [source, *(tmp_path / name for name in ("a.s", "a.o", "a.so"))]
    loops = sources(*paths, symbols=["stir"], compiler=compiler, flags="-DSEED=5")
    blocks = [read_block(X86, loop) for loop in loops]
    found = [(block.code, block.bytes_per_pass) for block in blocks]
    assert found == found[: len(found) // 4] * 4
    assert all(
        2 * sum(x.text.startswith("imul") for x in block.steps) == block.bytes_per_pass for block in blocks
    )
    assert blocks[0].notes[0] == f"compiled with `{compiler} -O2 -DSEED=5`"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (C_SOURCE, ["--cflags", "-O3"], "-O3` failed: "),
        (C_SOURCE, ["--cc", "no-such-compiler"], "cannot run no-such-compiler"),
        (C_SOURCE, ["--cflags", "'-O3"], "no closing quotation"),
        ("// LLVM-MCA-BEGIN\n", [], "the compiler drops comments"),
    ],
)
def test_what_stops_the_compiler_is_told(program, capsys, tmp_path, text, options, message):
    program("cc")
    (tmp_path / "a.c").write_text(text)
    done = called(capsys, "run", tmp_path / "a.c", *options)
    assert (done.status, message in done.err) == (2, True)


def test_bare_bytes_need_raw(tmp_path):
    (path := tmp_path / "code").write_bytes(bytes.fromhex("31c0 480307 4883c708 ffce 75f5 c3"))
    assert "give --raw" in sources(path)[0].reason
    assert [x.code.hex() for x in sources(path, is_raw=True)] == ["4803074883c708ffce75f5"]
    assert [x.code.hex() for x in sources(path, is_raw=True, symbols=["0x2..0x5"])] == ["480307"]
    assert [len(x.code) for x in sources(path, is_raw=True, is_whole=True)] == [14]


def test_an_elf_file_is_not_taken_for_bare_bytes(tmp_path):
    (path := tmp_path / "a.o").write_bytes(b"\x7fELF" + bytes(60))
    assert "name it without --raw" in sources(path, is_raw=True)[0].reason
