"""`check` holds a model's header, queues, pipes, fusions and idioms against a run."""

import shutil

import pytest
from msgspec.structs import replace

from opbench.bench.llvm.check import check_run
from opbench.results.records.run import PortUse, Probed
from opbench.results.reports import check_report
from support.runs import needs_x86_model
from support.toy_runs import toy_form, toy_run

pytestmark = needs_x86_model

ADDITIONS = """
def ToyQueue : ProcResGroup<[ToyP0, ToyP1]> { let BufferSize = 20; }
def ToyLoads : ProcResGroup<[ToyLoad]> { let BufferSize = 16; }
def ToyLoadQueue : LoadQueue<ToyLoads>;
def : IsZeroIdiomFunction<[DepBreakingClass<[XORrr, ANDrr], CheckSameRegOperand<1, 2>>]>;
} // SchedModel
"""


@pytest.fixture(scope="module")
def checked(toy, tmp_path_factory):
    root = shutil.copytree(toy, tmp_path_factory.mktemp("structure") / "copy")
    model, main = (root / "llvm/lib/Target/X86" / name for name in ("X86ScheduleToy.td", "X86.td"))
    model.write_text(model.read_text().replace("} // SchedModel", ADDITIONS))
    feature = 'def TuningBranchFusion : SubtargetFeature<"branchfusion", "HasBranchFusion", "true", "">;\n'
    old = 'def : ProcessorModel<"toy", ToyModel, []>;'
    main.write_text(main.read_text().replace(old, feature + old.replace("[]", "[], [TuningBranchFusion]")))

    def of(*forms, probed=()):
        return check_run(replace(toy_run(*forms), structure=tuple(probed)), 0.05, llvm_source=root)

    return of


def parts(check):
    return {part["name"]: part for part in check_report.to_json(check)["structure"]}


def named(name, opcode, cycles, rate, *ports):
    return replace(toy_form(opcode, cycles, rate), form=name, ports=(PortUse(1, ports),) if ports else None)


def test_sizes_are_held_against_stable_probes_only(checked):
    probed = [
        Probed(name="issue width", value=6),
        Probed(name="reorder buffer", value=31),
        Probed(name="mispredict penalty", value=12),
        Probed(name="integer schedulers", value=90, stable=False),
        Probed(name="loads in flight", knee=100.5),
    ]
    found = parts(checked(named("add reg64, reg64", "ADDrr", 1, 0.5), probed=probed))
    keys = "standing", "model", "measured", "bound", "command"
    assert {x.name: tuple(map(found[x.name].get, keys)) for x in probed} == {
        "issue width": ("differs", 4, 6, None, None),
        "reorder buffer": ("agrees", 32, 31, None, None),
        "mispredict penalty": ("not modelled", None, 12, None, None),
        "integer schedulers": ("not checked", 20, None, None, "opbench probe 'integer schedulers'"),
        "loads in flight": ("differs", 16, 100, "at_least", None),
    }


def test_pipes_are_counted_from_ports_that_the_throughput_bears_out(checked):
    found = parts(
        checked(
            named("add reg64, reg64", "ADDrr", 1, 0.25, *"abcd"),
            named("imul reg64, reg64", "MULrr", 3, 1, "a"),
            named("shl reg64, imm8", "SHLrr", 1, 0.5, "a"),
        )
    )
    jobs = "integer additions", "integer multiplications", "shifts"
    assert [(found[f"pipes for {x}"]["standing"], found[f"pipes for {x}"]["measured"]) for x in jobs] == [
        ("differs", 4),
        ("agrees", 1),
        ("not checked", None),
    ]


def test_fusions_and_idioms_are_listed_where_they_differ(checked):
    idioms = (toy_form(opcode, 1, 0.5, traits=("zero idiom",)) for opcode in ("XORrr", "SUBrr"))
    slots = {"cmp + je": 1, "test + je": 2, "add + je": 1, "nop + nop": 2}
    found = parts(checked(*idioms, probed=[Probed(name=f"fusion {x}", value=n) for x, n in slots.items()]))
    assert [
        (found[x]["only_measured"], found[x]["only_modelled"]) for x in ("zero idioms", "fused pairs")
    ] == [
        (["subrr"], ["andrr"]),
        (["add + je"], ["test + je"]),
    ]


def test_what_was_not_checked_is_named_with_the_command_that_measures_it(checked):
    check = checked()
    assert {name for name, x in parts(check).items() if x["standing"] == "agrees"} == set()
    text = " ".join(check_report.to_text(check).split())
    assert "Not checked: issue width, reorder buffer, mispredict penalty, loads in flight," in text
    assert "(`opbench probe` measures that)" in text
    assert "(`opbench ports` measures that)" in text
