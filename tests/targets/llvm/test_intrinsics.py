"""The table of intrinsics, and the command that makes it."""

from opbench.targets.llvm.maintain import intrinsics
from opbench.targets.notation import intrinsics_of
from support.x86 import X86

EXPECTED = {
    "_mm_and_si128": ["pand xmm, xmm", "vpand xmm, xmm, xmm"],
    "_mm_extract_epi32": ["pextrd reg32, xmm, imm8", "vpextrd reg32, xmm, imm8"],
    "_mm256_permute2x128_si256": ["vperm2i128 ymm, ymm, ymm, imm8"],
    "_mm256_permutexvar_epi32": ["vpermd ymm, ymm, ymm"],
    "_mm256_i32gather_ps": ["vgatherdps ymm, vm32y, ymm"],
    "_mm512_maskz_add_round_ps": ["vaddps zmm{k}{z}, zmm, zmm, {er}"],
}


def test_every_name_in_the_table_is_a_form():
    table = intrinsics_of("x86-64")
    assert {name: table[name] for name in EXPECTED} == EXPECTED
    assert [name for forms in table.values() for name in forms if not X86.form(name)] == []


def test_compiling_gives_the_instruction_that_the_manual_names(program, monkeypatch):
    clang = program("clang-19")
    some = [one for one in intrinsics.declared(clang) if one.name in {*EXPECTED, "_mm_set_ps"}]
    assert len(some) == len(EXPECTED) + 1
    monkeypatch.setattr(intrinsics, "declared", lambda _: some)
    assert {one.name: forms for one, forms in intrinsics.one_instruction(clang).items()} == EXPECTED


def test_a_missing_compiler_is_named(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("sys.argv", ["", "--clang", str(tmp_path / "none"), "-o", str(tmp_path / "table")])
    assert intrinsics.main() == 1
    assert "cannot run" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
