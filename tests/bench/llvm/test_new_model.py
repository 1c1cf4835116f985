"""What `--new-model` writes for a small back end. The real llvm-tblgen reads each model back."""

import re
import shutil
import subprocess

import pytest
from msgspec.structs import replace

from opbench.bench.llvm.check import check_run
from opbench.bench.llvm.patterns import patterns
from opbench.results.records.run import LatencyKind, PortUse, Probed, Throughput
from opbench.results.reports.patch_report import summary
from opbench.targets.errors import InputError
from support.runs import latency, needs_x86_model
from support.toy_runs import toy_form, toy_run

pytestmark = needs_x86_model

ALU, SHIFT, MULTIPLY, LOAD = ("a", "b", "c", "d"), ("a", "b"), ("c", "d"), ("x", "y")
PROBED = {"issue width": 6, "reorder buffer": 120, "mispredict penalty": 17.4, "integer schedulers": 40}


def ported(opcode, cycles, rate, *sets, **fields):
    return toy_form(opcode, cycles, rate, ports=tuple(PortUse(1, x) for x in sets), issue_slots=1, **fields)


def wider_core(*others):
    """Twice the toy's ALUs, shifters and multipliers. A rotate is slower than the shifts."""
    simple = ("ADD", "SUB", "AND", "XOR")
    forms = [
        *(ported(f"{x}rr", 1, 0.25, ALU) for x in simple),
        *(ported(f"{x}rm", 5, 0.5, ALU, LOAD) for x in simple),
        *(ported(f"{x}rr", 1, 0.5, SHIFT) for x in ("SHL", "SHR", "SAR")),
        ported("ROLrr", 3, 0.5, SHIFT),
        ported("MULrr", 2, 0.5, MULTIPLY),
        ported("MULrm", 6, 0.5, MULTIPLY, LOAD),
        *(ported(f"{x}rr", 4, 0.5, MULTIPLY) for x in ("ENC", "DEC")),
        toy_form("ADDmr", 6, 0.5),
        ported("ENCrm", 8, 0.5, MULTIPLY, LOAD),
    ]
    run = toy_run(*forms, *others)
    named = (replace(x, form="add reg64, reg64") if x.form == "addrr" else x for x in run.forms)
    structure = tuple(Probed(name=name, value=value) for name, value in PROBED.items())
    return replace(run, forms=tuple(named), structure=structure, host=replace(run.host, core="lodger"))


def made(checkout, run, name="Lodger", **options):
    return check_run(run, 0.05, llvm_source=checkout, patch=True, new_model=name, **options)


def new_file(check):
    added = check.patch.diff.decode().partition("new file mode")[2].splitlines()[4:]
    return "\n".join(line[1:] for line in added)


def changes(check):
    lines = check.patch.diff.decode().rpartition("diff --git")[0].splitlines()
    return [line for line in lines if re.match(r"[+-](?![+-])", line)]


@pytest.fixture(scope="module")
def wider(toy):
    return made(toy, wider_core())


def test_the_model_is_hooked_to_the_cpu_that_borrowed_and_to_no_other(wider):
    assert changes(wider) == [
        '+include "X86ScheduleLodger.td"',
        '-def : ProcessorModel<"lodger", ToyModel, []>;',
        '+def : ProcessorModel<"lodger", LodgerModel, []>;',
    ]
    assert (wider.patch.after.agreeing, wider.patch.after.judged, wider.warnings) == (35, 35, ())


def test_the_header_and_the_resources_are_the_measured_ones(wider):
    text = new_file(wider)
    fields = dict(re.findall(r"let (\w+) = (\d+);", text.partition("let SchedModel")[0]))
    assert fields == {
        "IssueWidth": "6",
        "MicroOpBufferSize": "120",
        "LoadLatency": "4",
        "MispredictPenalty": "17",
        "CompleteModel": "0",
    }
    assert "// Inherited: `opbench sweep` measures it.\n  let LoadLatency" in text
    assert re.search(
        r"def LodgerALU : ProcResGroup<\[(LodgerALU\d(, )?){4}\]> {\n.*\n.*BufferSize = 40;", text
    )
    assert "Toy" not in re.sub("//.*", "", text)


def test_classes_take_what_most_of_their_users_measure_and_the_others_get_an_override(wider):
    text = new_file(wider)
    assert "Res<WriteShift, [LodgerALU23], 1, [1], 1>; // Measured on 3 forms." in text
    assert "Res<WriteMul, [LodgerALU01], 2, [1], 1>; // Measured on 1 form." in text
    assert "Res<WriteSystem, [LodgerALU], 100, [100], 100>; // Inherited." in text
    assert re.findall(r"InstRW<\[(\w+).*\(instrs (.*)\)", text) == [
        ("LodgerWriteIdiom", "XORrr"),
        ("LodgerWriteROLrr", "ROLrr"),
        ("LodgerWriteENCrm", "ENCrm"),
    ]
    assert "SchedVar<MCSchedPredicate<CheckSameRegOperand<1, 2>>, [LodgerWriteZero]>" in text


def test_the_summary_has_both_headers_and_the_steps_that_remain(wider):
    text = " ".join(summary(wider.patch).split())
    assert text.startswith("[X86] Add a scheduling model for lodger")
    assert "| issue width | 4 | 6 | 6 |" in text
    assert "X86PfmCounters.td" in text
    assert "llvm/test/tools/llvm-mca/X86" in text


def test_values_mean_what_llvm_means(toy):
    full = latency(2.0, variant="full scheduler")
    shifts = (
        replace(x, latency=(*x.latency, full)) for x in wider_core().forms if x.form.startswith(("sh", "sa"))
    )
    check = made(
        toy,
        wider_core(
            *shifts,
            # Its ports allow only half the rate that it has.
            ported("DECrr", 4, 0.5, ("a",)),
            replace(toy_form("SUBrr", 20, 20), form="lock sub"),
            replace(
                toy_form("ENCrr", 4, Throughput(cycles=12.7, breaker=True)),
                latency=(latency(30.0, kind=LatencyKind.AT_MOST),),
            ),
        ),
    )
    text = new_file(check)
    assert "], 1, [1], 1>; // Measured on 3 forms; latency 2 in a full scheduler." in text
    assert "latency is an upper bound" in " ".join(text.replace("//", "").split())
    assert check.patch.outcome.left.keys() == {"lock sub"}
    figures = {
        x.form: (x.latency[0].cycles, x.throughput[0].cycles) for x in check.patch.patched.forms if x.latency
    }
    assert [figures[name] for name in ("subrr", "decrr", "encrr")] == [(1, 0.25), (4, 0.5), (30, 13)]


def test_without_ports_the_resources_are_inherited_and_an_instruction_keeps_one(toy):
    run = toy_run(
        **dict.fromkeys(["ADDrr", "SUBrr", "ANDrr", "XORrr"], (1, 0.25)), MULrr=(3, 0.5), MULrm=(7, 0.5)
    )
    check = made(toy, run, "Toy2")
    text = new_file(check)
    assert "let Super = Toy2LSU in\ndef Toy2Load : ProcResource<3>;" in text
    assert "<WriteALU, [Toy2P01], 1, [1], 1>" in text
    assert re.search(r"<WriteMul, \[Toy2P01\].*pipes guessed from the throughput", text)
    assert "too few ports" in check.warnings[0]


def test_the_ports_of_a_few_forms_do_not_replace_the_resources_of_all(toy):
    run = wider_core()
    check = made(toy, replace(run, forms=tuple(x for x in run.forms if x.form.startswith(("sh", "sa")))))
    assert "<WriteStore, [LodgerStore], 1, [1], 0>; // Inherited." in new_file(check)
    assert "too few ports" in check.warnings[0]


def test_a_rate_that_many_forms_share_and_no_port_explains_gets_a_resource_of_its_own(toy):
    slow = [replace(ported("ROLrr", 3, 0.8, SHIFT), form=f"rol {at}") for at in range(50)]
    check = made(toy, wider_core(ported("ROLrr", 3, 0.8, SHIFT), *slow))
    assert "<WriteShift, [LodgerALU01, LodgerLimitALU01], 3, [1, 4], 1>" in new_file(check)
    assert check.patch.outcome.left == {}


@pytest.mark.parametrize("core", ["novel", 'x", ToyModel, []>; //'])
def test_a_cpu_that_llvm_does_not_know_gets_a_definition(toy, core):
    run = wider_core()
    check = made(toy, replace(run, host=replace(run.host, core=core)), "Novel", llvm_cpu="toy")
    assert changes(check)[1:] == ['+def : ProcessorModel<"novel", NovelModel, []>;']
    assert "LLVM did not know novel" in " ".join(summary(check.patch).split())


@pytest.mark.parametrize(
    ("definitions", "expected"),
    [
        (
            'foreach P = ["toy", "lodger"] in {\ndef : ProcessorModel<P, ToyModel, []>;\n}\n',
            [
                '-foreach P = ["toy", "lodger"] in {',
                '+foreach P = ["toy"] in {',
                '+def : ProcessorModel<"lodger", LodgerModel, []>;',
            ],
        ),
        ('def : ProcessorModel<"lodger", ToyModel, []>;\n', ['-include "X86ScheduleToy.td"']),
    ],
    ids=["in a loop with another", "the only user of its model"],
)
def test_the_patch_applies_however_the_cpu_is_defined(toy, tmp_path, definitions, expected):
    main = shutil.copytree(toy, tmp_path / "copy") / "llvm/lib/Target/X86/X86.td"
    main.write_text(re.sub(r"(def : ProcessorModel.*\n)+", definitions, main.read_text()))
    check = made(tmp_path / "copy", wider_core())
    assert set(expected) <= set(changes(check))
    subprocess.run(["git", "apply", "-"], input=check.patch.diff, cwd=tmp_path / "copy", check=True)
    assert check_run(wider_core(), 0.05, llvm_source=tmp_path / "copy").findings.agreement.share == 1


def test_a_runs_text_stays_in_its_comment(toy):
    run = wider_core()
    text = new_file(made(toy, replace(run, host=replace(run.host, cpu='X\ninclude "/etc/passwd"'))))
    assert all(line.startswith("//") for line in text.splitlines() if "passwd" in line)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("toy", {}, "already has a model of that name"),
        ("../x", {}, "is no name for a model"),
        ("", {}, "is no name for a model"),
        ("Lodger", {"forms": ["mulrr"]}, "leave out --only"),
    ],
)
def test_bad_input_is_refused(toy, name, options, message):
    with pytest.raises(InputError, match=message):
        made(toy, wider_core(), name, **options)


def test_patterns_match_just_the_opcodes_asked_for():
    sizes, endings = ("", "Y", "Z", "Z128"), ("rr", "rrk", "rrkz", "rm")
    known = [
        f"V{x}P{y}{size}{end}"
        for x in ("ADD", "SUB", "MUL")
        for y in "SD"
        for size in sizes
        for end in endings
    ]
    for step in (1, 2, 3, 7):
        found = patterns(known[::step], known)
        assert [x for x in known if any(re.match(pattern, x) for pattern in found)] == known[::step]
    assert patterns([x for x in known if re.fullmatch("VADDP.Z.*rrk", x)], known) == ["VADDP(D|S)Z(128)?rrk$"]
