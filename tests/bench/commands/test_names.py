"""Every command takes every way to name an instruction."""

import pytest
from msgspec.structs import replace

from opbench.bench import api
from opbench.results.records.run import FormResult, Run
from opbench.targets.errors import InputError
from support.commands import called
from support.histories import host
from support.host import IS_X86
from support.runs import written
from support.spellings import FORMS, IMUL, MISSES, PARTS, WHOLE, sweep

needs_the_model = pytest.mark.skipif(not IS_X86, reason="needs iced-x86")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    return written(folder / "a.json", sweep(0)), written(folder / "b.json", sweep(1, cycles=2.0))


def names(entries):
    return sorted(entry["form"] for entry in entries)


def run_of(target, *forms):
    return Run(host=host(target=target), forms=tuple(FormResult(form=name) for name in forms))


@pytest.mark.parametrize(("text", "forms"), (WHOLE | PARTS).items())
def test_a_run_is_narrowed_alike_everywhere(capsys, files, text, forms):
    assert names(called(capsys, "show", files[0], text, "--json").json["forms"]) == sorted(forms)
    assert names(called(capsys, "export", files[0], "--only", text).json["forms"]) == sorted(forms)
    compared = called(capsys, "compare", *files, text, "--json").json
    assert (names(compared["differences"]), compared["coverage"]["total"]) == (sorted(forms), 2 * len(forms))
    assert sorted(form.form for form in sweep().select(text).forms) == sorted(forms)


@needs_the_model
@pytest.mark.parametrize(("text", "forms"), WHOLE.items())
def test_describe_takes_it(capsys, text, forms):
    assert names(called(capsys, "describe", text, "--json").json["forms"]) == sorted(forms)


@needs_the_model
@pytest.mark.parametrize(("text", "forms"), PARTS.items())
def test_a_part_selects_the_same_of_the_model_as_of_a_run(capsys, text, forms):
    from opbench.snippets.selection import select
    from support.x86 import X86

    assert {form.name for form in select(X86, text)} & set(FORMS) == set(forms)


@needs_the_model
def test_measure_takes_them(capsys):
    texts = ("imulq %rbx, %rax", "imul r64, r64", "IMUL (R64, R64)", "_mm_sad_epu8")
    measured = called(capsys, "measure", *texts, "--precision", "quick", "--json").json["forms"]
    assert names(measured) == [IMUL, "psadbw xmm, xmm", "vpsadbw xmm, xmm, xmm"]


@pytest.mark.parametrize(("text", "nearest"), [*MISSES.items(), ("qqqq", ""), ("", ""), ("([", "")])
def test_a_miss_gives_the_nearest_names(capsys, files, text, nearest):
    commands = [("show", files[0]), ("export", files[0]), ("compare", *files), *[("describe",)] * IS_X86]
    for command in commands:
        done = called(capsys, *command, text)
        assert (done.status, f"The nearest: {nearest}" in " ".join(done.err.split())) == (2, True)


def test_an_intrinsic_that_the_run_lacks_is_said_to_be_its_form():
    with pytest.raises(InputError, match=r"'_mm512_mul_ps', which is vmulps zmm, zmm, zmm\. The nearest"):
        sweep().select("_mm512_mul_ps")


@pytest.mark.parametrize(
    ("text", "other"),
    [
        ("add mem32, imm8", "lock add mem32, imm8"),
        ("vaddps ymm, ymm, ymm", "vaddps ymm{k}, ymm, ymm"),
        ("{evex} vaddps ymm, ymm, ymm", "vaddps ymm, ymm, ymm"),
        ("vpandq", "vpand xmm, xmm, xmm"),
        ("prefetchw [rax]", "prefetch mem8"),
        ("addl $1, (%rax)", "add mem64, imm8"),
        ("imul rax, rbx; ret", IMUL),
    ],
)
def test_no_other_form_stands_in_for_one_that_the_run_lacks(text, other):
    with pytest.raises(InputError, match="the run has no form"):
        run_of("x86-64", other).select(text)


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("ADD X0,X1,#0x10", "add reg64, reg64, imm"),
        ("ADD <Xd|SP>, <Xn|SP>, #<imm>", "add reg64, reg64, imm"),
        ("add x0, x1, x2, lsl #3", "add reg64, reg64, reg64, lsl imm"),
        ("ldr q0, [sp]", "ldr q, [reg64, imm]"),
        ("fmla v0.4s, v1.4s, v2.s[1]", "fmla v.4s, v.4s, v.s[imm]"),
        ("fmla z.s", "fmla z.s, p/m, z.s, z.s"),
        ("bne .L3", "b.ne imm"),
        ("FMLAv4f32", "fmla v.4s, v.4s, v.4s"),
    ],
)
def test_a_run_of_another_isa(text, form):
    forms = [
        "add reg64, reg64, imm",
        "add reg64, reg64, reg64, lsl imm",
        "add reg64, reg64, reg64",
        "b.ne imm",
    ]
    forms += ["ldr q, [reg64, imm]", "ldr q, [reg64, imm]!", "fmla z.s, p/m, z.s, z.s"]
    run = run_of("aarch64", *forms, "fmla v.4s, v.4s, v.s[imm]", "fmla v.4s, v.4s, v.4s")
    assert run.form(text).form == form


def test_a_run_of_an_isa_that_has_no_model():
    run = run_of("../toy", "Mul a, b", "mul a, c")
    assert [form.form for form in run.select("MUL b").forms] == ["Mul a, b"]
    with pytest.raises(InputError, match="The nearest: mul"):
        run.select("mol")


def test_a_named_form_that_after_has_lost_is_no_pass():
    after = replace(sweep(1), forms=sweep().forms[1:])
    assert api.compare(sweep(), after, "imul r64, r64").verdict == "inconclusive"
    assert api.compare(sweep(), after, "sal").verdict == "pass"
