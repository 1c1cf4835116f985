"""What `--patch` writes for a small model. The real llvm-tblgen proves each patch."""

import re

import pytest
from msgspec.structs import replace

from opbench.bench.llvm.check import check_run
from opbench.bench.llvm.patch.evidence import Obstacle
from opbench.results.analysis.unpaired import ANY
from opbench.results.records.run import Example, LatencyKind, PortUse, Throughput
from support.runs import form, latency, needs_x86_model
from support.toy_runs import toy_form, toy_run

pytestmark = needs_x86_model

SHIFTS = ["SHLrr", "SHRrr", "SARrr", "ROLrr"]


@pytest.fixture
def patched(toy):
    def of(run, **options):
        patch = check_run(run, 0.05, llvm_source=toy, patch=True, **options).patch
        assert patch.outcome.worse == []
        return patch

    return of


def added(patch):
    return [line[1:] for line in patch.diff.decode().splitlines()[3:] if line[:1] == "+" and line[1:]]


def test_a_definition_that_all_its_users_contradict_is_mended_in_place(patched):
    patch = patched(toy_run(MULrr=(4, 2), MULrm=(8, 2), **dict.fromkeys(SHIFTS, (1, 0.5))))
    assert added(patch) == [
        "defm : ToyWriteResPair<WriteMul, [ToyMultiplier], 4, [2], 1>;",
        "defm : ToyWriteRes<WriteShift, [ToyP01], 1, [1], 1>;",
    ]
    assert (patch.before.agreeing, patch.after.agreeing, patch.after.judged) == (26, 34, 34)
    assert (len(patch.outcome.mended), patch.outcome.left, patch.outcome.unmeasured) == (6, {}, [])


def test_a_class_is_split_only_for_the_users_that_differ_and_they_keep_their_read_advance(patched):
    assert added(patched(toy_run(ANDrm=(7, 0.5), SUBrm=(7, 0.5)))) == [
        "def ToyWriteAND_SUBrm : SchedWriteRes<[ToyLoad, ToyP01]> {",
        "  let Latency = !add(ToyModel.LoadLatency, 3);",
        "  let ReleaseAtCycles = [1, 1];",
        "  let NumMicroOps = 1;",
        "}",
        "def : InstRW<[ToyWriteAND_SUBrm, ReadAfterLd], (instrs ANDrm, SUBrm)>;",
    ]


def test_a_pair_is_parted_where_only_its_load_differs_and_a_dropped_read_advance_comes_back(patched):
    assert added(patched(toy_run(MULrm=(7, 2), ENCrm=(8, 1)))) == [
        "defm : ToyWriteRes<WriteMul, [ToyMultiplier], 3, [1], 1>;",
        "defm : ToyWriteRes<WriteMulLd, [ToyLoad, ToyMultiplier], !add(ToyModel.LoadLatency, 3), [1, 2], 1>;",
        "  let Latency = !add(ToyModel.LoadLatency, 4);",
        "def : InstRW<[ToyWriteENCrm, ReadAfterLd], (instrs ENCrm)>;",
    ]


def test_a_zero_idiom_survives_a_split(patched):
    patch = patched(toy_run(XORrr=(2, 0.5)))
    assert added(patch)[5:] == [
        "def ToyWriteXORrrVariant : SchedWriteVariant<[",
        "    SchedVar<NoSchedPred, [ToyWriteXORrr]>",
        "def : InstRW<[ToyWriteXORrrVariant], (instrs XORrr)>;",
    ]
    assert b"\n     SchedVar<MCSchedPredicate<CheckSameRegOperand<1, 2>>, [ToyWriteZero]>,\n" in patch.diff
    assert patch.outcome.mended == ["xorrr"]


def test_opcodes_that_were_not_measured_change_only_as_a_few_among_many_and_are_named(patched):
    slow = dict.fromkeys(SHIFTS, (2, 1))
    most = patched(toy_run(**slow, without=SHIFTS[3:]))
    assert added(most) == ["defm : ToyWriteRes<WriteShift, [ToyP0], 2, [1], 1>;"]
    assert most.outcome.unmeasured == ["ROLrr"]
    few = patched(toy_run(**slow, without=SHIFTS[1:]))
    assert added(few)[-1] == "def : InstRW<[ToyWriteSHLrr], (instrs SHLrr)>;"
    assert few.outcome.unmeasured == []


def test_forms_that_are_left_out_set_no_value_and_get_no_worse(patched):
    patch = patched(toy_run(SHLrr=(2, 1), MULrr=(9, 1), MULrm=(13, 1)), forms=["shlrr"])
    assert added(patch)[-1] == "def : InstRW<[ToyWriteSHLrr], (instrs SHLrr)>;"
    assert not any("Mul" in line for line in added(patch))


def test_a_placeholder_keeps_its_definition_and_only_a_plain_instruction_leaves_it(patched):
    patch = patched(toy_run(SINrr=(20, 5), FENCE=(20, 5)))
    assert added(patch)[-1] == "def : InstRW<[ToyWriteSINrr], (instrs SINrr)>;"
    assert not any("WriteSystem" in line for line in added(patch))
    assert patch.outcome.left == {"fence": Obstacle.ODDITY}


def test_a_load_and_a_store_may_share_a_slot_while_plain_loads_keep_theirs(patched):
    lines = added(patched(toy_run(ADDmr=(1, 0.5))))
    assert lines[0] == "def ToyWriteADDmr : SchedWriteRes<[ToyP01]> {"
    assert lines[-1] == "def : InstRW<[ToyWriteADDmr, WriteStore], (instrs ADDmr)>;"


def test_a_form_with_two_speeds_joins_its_kin(patched):
    wavering = toy_form("SUBrr", 1, Throughput(cycles=7.0, also=(7.5,)))
    patch = patched(toy_run(wavering, ADDrr=(1, 7.5)))
    assert added(patch)[-1] == "def : InstRW<[ToyWriteADD_SUBrr], (instrs ADDrr, SUBrr)>;"
    assert patch.outcome.left == {"subrr": Obstacle.TWO_SPEEDS}


def mul(*figures, opcode="MULrr", **fields):
    return form(opcode.lower(), *figures, llvm_opcode=opcode, **fields)


@pytest.mark.parametrize(
    ("measured", "reason"),
    [
        (mul(latency(9.0, stable=False), Throughput(cycles=3.0, stable=False)), None),
        (mul(latency(2.0, kind=LatencyKind.AT_MOST)), Obstacle.BOUND),
        (mul(Throughput(cycles=0.5, breaker=True)), Obstacle.BOUND),
        (mul(latency(1.0, variant="same register")), Obstacle.IDIOM),
        (mul(Throughput(cycles=0.5), traits=("eliminated move",)), Obstacle.IDIOM),
        (mul(Throughput(cycles=900.0, trapped=True)), Obstacle.TRAPPED),
        (mul(latency(3.0), latency(4.0, destination="flags.cf")), Obstacle.FLAGS),
        (mul(latency(4.5)), Obstacle.FRACTION),
        (mul(latency(5.0, ANY, ANY), opcode="MULrm"), Obstacle.LOAD),
        (mul(latency(3.0, ANY, ANY), opcode="MULrm"), None),
    ],
)
def test_a_doubtful_figure_sets_no_value(patched, measured, reason):
    patch = patched(toy_run(measured))
    assert (patch.diff, patch.outcome.left) == (b"", {measured.form: reason} if reason else {})


def test_one_form_does_not_outvote_another_of_its_opcode(patched):
    patch = patched(toy_run(replace(toy_form("ADDrr", 1, 8), form="lock add")))
    assert (patch.diff, patch.outcome.left) == (b"", {"lock add": Obstacle.RIVALS})


def test_an_instruction_that_executes_keeps_a_resource_though_the_issue_width_gives_its_figure(patched):
    patch = patched(toy_run(**dict.fromkeys(["ADDrr", "SUBrr", "ANDrr"], (1, 0.25))))
    assert (patch.diff, set(patch.outcome.left)) == (b"", {"addrr", "subrr", "andrr"})
    assert added(patched(toy_run(toy_form("ADDrr", 1, 0.25, ports=()))))[0].endswith("SchedWriteRes<[]> {")


def test_no_resource_is_fitted_against_the_measured_ports(patched):
    three = (PortUse(1, ("a", "b", "c")),)
    wider = patched(toy_run(*(toy_form(opcode, 1, 0.34, ports=three) for opcode in SHIFTS)))
    assert (wider.diff, wider.outcome.left["shlrr"]) == (b"", Obstacle.PORTS)
    loading = toy_form("MULrm", 7, 0.34, ports=(*three, PortUse(1, ("x", "y"))))
    assert patched(toy_run(loading, toy_form("MULrr", 3, 1, ports=three))).diff == b""
    longer = patched(toy_run(toy_form("ADDrr", 1, 1, ports=(PortUse(1, ("a",)),))))
    assert (longer.diff, longer.outcome.left) == (b"", {"addrr": Obstacle.PORTS})


def test_a_bound_counts_where_its_helpers_cannot_account_for_the_gap(patched):
    def bounded(cycles):
        return toy_form("ADDrr", 1, Throughput(cycles=cycles, breaker=True))

    patch = patched(toy_run(bounded(12.0)))
    assert "  let ReleaseAtCycles = [24];" in added(patch)
    assert (patch.before.judged - patch.before.agreeing, patch.outcome.mended) == (1, ["addrr"])
    call = replace(bounded(12.0), example=Example("call rax", "ffd0"))
    assert [patched(toy_run(one)).diff for one in (bounded(2.0), call)] == [b"", b""]


def test_a_latency_is_the_plain_one_and_a_comment_has_the_full_schedulers(patched):
    slower = latency(5.0, variant="full scheduler")
    remark = "// A chain that fills the scheduler takes 5 cycles a link."
    assert added(patched(toy_run(*(toy_form(opcode, 2, 1, slower) for opcode in SHIFTS)))) == [
        remark,
        "defm : ToyWriteRes<WriteShift, [ToyP0], 2, [1], 1>;",
    ]
    assert added(patched(toy_run(toy_form("ADDrr", 2, 0.5, slower))))[:3] == [
        remark,
        "def ToyWriteADDrr : SchedWriteRes<[ToyP01]> {",
        "  let Latency = 2;",
    ]


@pytest.mark.parametrize("new_model", [None, "Novel"])
def test_a_gathers_latency_counts_from_its_bound_and_goes_to_its_result(toy, new_model):
    bound = latency(27.0, "op2.base", kind=LatencyKind.AT_MOST)
    gather = replace(toy_form("GATHERrm", 5, 0.5), latency=(bound,))
    patch = check_run(toy_run(gather), 0.05, llvm_source=toy, patch=True, new_model=new_model).patch
    text = "\n".join(added(patch))
    assert patch.outcome.mended == ["gatherrm"]
    assert re.search(r"InstRW<\[\w+WriteGATHERrm, WriteMask\]", text)
    assert re.search(r"WriteGATHERrm : [^}]*Latency = (27|!add\(ToyModel.LoadLatency, 23\));", text)
