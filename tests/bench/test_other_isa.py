"""The installed command line on the host ISA that this machine lacks, under qemu-user."""

import json
import os
import subprocess

import pytest

from support.other_isa import OTHER_ISA, other_python

SPREAD = {
    "aarch64": [
        "adcs reg64, reg64, reg64",
        "cmp reg32, reg32, lsl imm",
        "udiv reg32, reg32, reg32",
        "cbz reg64, imm",
        "blr reg64",
        "LDPXpre",
        "STRQpost",
        "CASALX",
        "LD2i32_POST",
        "fmov reg64, d",
        "fmla v.4s, v.4s, v.4s",
        "fcvt h, d",
        "AESErr",
        "sdot v.4s, v.16b, v.16b",
        "fadd z.s, p/m, z.s, z.s",
        "whilelo p.d, reg64, reg64",
        "GLD1W_UXTW_SCALED",
        "svc",
    ],
    "x86-64": [
        "adc reg64, reg64",
        "div reg32",
        "jne rel8",
        "call reg64",
        "push reg64",
        "add mem64, reg64",
        "lock xadd mem32, reg32",
        "movd reg32, xmm",
        "mulps xmm, xmm",
        "vfmadd231ps ymm, ymm, ymm",
        "vpshufb ymm, ymm, mem256",
        "aesenc xmm, xmm",
        "syscall",
    ],
}[OTHER_ISA]
PAIR = {
    "aarch64": ("adcs reg64, reg64, reg64", "flags.nzcv", "op1"),
    "x86-64": ("adc reg64, reg64", "op2", "op1"),
}[OTHER_ISA]
FINE, ILLEGAL, NULL_LOAD = {
    "aarch64": ("add x0, x0, x1", "udf #0", "mov x0, #0; ldr x0, [x0]"),
    "x86-64": ("add rax, rbx", "ud2", "xor eax, eax; mov rax, [rax]"),
}[OTHER_ISA]
FEATURES, VECTOR_BITS = {
    "aarch64": ({"neon", "lse", "crc", "aes", "dotprod", "fullfp16", "sve", "sve2"}, 256),
    "x86-64": ({"sse2", "avx2", "fma"}, None),
}[OTHER_ISA]


def emulated(*args):
    """Isolated, so that it is the installed wheel that runs, and not this checkout."""
    command = [other_python(), "-I", "-m", "opbench.bench", *args]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_a_sweep_measures_a_spread_of_forms_and_says_that_it_was_emulated(opbench):
    done = emulated(
        "sweep", "--json", "--cpu", str(min(os.sched_getaffinity(0))), *(f"--only={x}" for x in SPREAD)
    )
    assert done.returncode == 0, done.stderr
    assert "emulator" in done.stderr
    run = json.loads(done.stdout)
    assert (run["host"]["target"], run["host"]["emulated"]) == (OTHER_ISA, True)
    forms = {form["form"]: form for form in run["forms"]}
    reasons = [form["reason"] for form in forms.values() if form["status"] != "measured"]
    assert len(forms) >= len(SPREAD) and reasons == ["it leaves the process"]
    assert not [gap for form in forms.values() for gap in form.get("gaps", ()) if "SIG" in str(gap)]

    figures = [figure for form in forms.values() for figure in form["latency"] + form["throughput"]]
    assert not any(figure["stable"] for figure in figures)
    assert PAIR[1:] in {(figure["from"], figure["to"]) for figure in forms[PAIR[0]]["latency"]}
    assert not any(".byte" in figure["snippet"] for figure in forms[PAIR[0]]["latency"])
    assert "emulated" in opbench("runs").stdout


def test_every_probe_runs_and_none_is_stable():
    done = emulated("probe", "--json", "--precision=quick")
    values = {value["name"]: value for value in json.loads(done.stdout)["structure"]}
    assert done.returncode == 0 and "emulator" in done.stderr
    assert not [x for x in values.values() if x["stable"] or "failed" in (x["note"] or "")]
    timed = (
        "reorder buffer",
        "mask registers",
        "vector schedulers",
        "return stack",
        "L2 TLB",
        "forwarding 16 to 8",
    )
    assert all(values[name]["curve"] for name in timed if name != "mask registers" or VECTOR_BITS)


def test_a_users_code_runs_and_its_faults_are_told_apart():
    # qemu-user has no seccomp.
    snippets = [f"--asm={text}" for text in (FINE, ILLEGAL, NULL_LOAD)]
    done = emulated("run", "--json", "--allow-unsandboxed", *snippets)
    fine, illegal, null_load = json.loads(done.stdout)["snippets"]
    assert done.returncode == 1
    assert fine["status"] == "measured" and FINE in str(fine["disassembly"])
    assert [x["register"] for x in fine["live_in"]] == FINE.replace(",", "").split()[-2:]
    assert "SIGILL" in illegal["reason"] and "SIGSEGV at address 0x0 " in null_load["reason"]


def test_doctor_names_the_emulator_and_the_features_that_it_has():
    done = emulated("doctor", "--json", "--cpu", str(min(os.sched_getaffinity(0))))
    found = json.loads(done.stdout)
    assert (done.returncode, found["host"]["emulated"], found["host"]["core"]) == (0, True, "emulator")
    assert set(found["features"]) >= FEATURES and "emulator" in found["warnings"][0]
    assert found["host"]["vector_bits"] == VECTOR_BITS


@pytest.mark.skipif(OTHER_ISA != "aarch64", reason="x86-64 has every model")
def test_a_host_without_iced_x86_says_what_to_install():
    done = emulated("describe", "imul", "--target", "x86-64")
    assert done.returncode == 1 and "pip install iced-x86" in done.stderr
