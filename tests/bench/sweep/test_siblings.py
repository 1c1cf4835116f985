import pytest

from opbench.bench.engine.program import Doubt
from opbench.bench.figures.cases import Earlier
from opbench.bench.figures.context import Measured
from opbench.bench.sweep.siblings import suspects
from opbench.results.records.run import FormResult, Latency, LatencyKind, Status, Throughput
from support.x86 import X86


def timed(form, cycles, kind=LatencyKind.EXACT, also=()):
    figure = Latency(source="op2", destination="op1", kind=kind, cycles=cycles, also=also)
    return FormResult(form=form, status=Status.MEASURED, latency=(figure,))


def test_a_latency_above_that_of_another_width_or_mask_is_a_suspect():
    results = [
        timed("vpaddd xmm, xmm, xmm", 1.0),
        timed("vpaddd ymm, ymm, ymm", 1.02),
        timed("vpaddd ymm{k}, ymm, ymm", 2.0),
        timed("vpaddd zmm, zmm, zmm", 2.0, LatencyKind.AT_MOST),
        timed("vpmulld ymm, ymm, ymm", 3.0),
    ]
    assert suspects(results, X86.family) == {"vpaddd ymm{k}, ymm, ymm": {"latency op2 -> op1"}}


def test_a_bound_prompts_its_siblings_only_if_it_was_also_seen_higher():
    higher = timed("vpaddd ymm{k}, ymm, ymm", 3.9, LatencyKind.AT_MOST)
    plain, searched = (timed("vpaddd xmm{k}, xmm, xmm", 3, LatencyKind.AT_MOST, x) for x in [(), (3.3,)])
    assert suspects([higher, plain], X86.family) == {}
    assert suspects([higher, searched], X86.family) == {higher.form: {"latency op2 -> op1"}}


def test_a_bound_with_several_speeds_is_a_suspect_a_little_above_a_sibling():
    lower = timed("sub mem64, imm8", 1.05, LatencyKind.AT_MOST)
    steady, smeared = (timed("sub mem32, imm8", 1.4, LatencyKind.AT_MOST, x) for x in [(), (1.6, 1.9)])
    assert suspects([lower, steady], X86.family) == {}
    assert suspects([lower, smeared], X86.family) == {smeared.form: {"latency op2 -> op1"}}


def with_throughputs(cycles):
    return [
        FormResult(form=form, status=Status.MEASURED, throughput=(Throughput(cycles=x),))
        for form, x in cycles.items()
    ]


def test_an_odd_throughput_above_a_sibling_is_a_suspect_and_so_is_a_trap():
    cycles = {
        "vpsllq xmm, xmm, mem128": 0.5,
        "vpsllq ymm, ymm, mem128": 0.577,
        "vpsllq zmm, zmm, mem128": 1.3,
        "lzcnt reg32, reg32": 0.25,
        "lzcnt reg16, reg16": 0.333,
        "fcos": 38.4,
        "cpuid": 2955.0,
    }
    results = with_throughputs(cycles)
    assert suspects(results, X86.family) == {x: {"throughput"} for x in ("vpsllq ymm, ymm, mem128", "cpuid")}


def test_a_throughput_that_zen_2_held_back_by_up_to_a_half_is_a_suspect():
    cycles = {
        "vfmsub213ps ymm, ymm, mem256": 0.501,
        "vfmsub213pd ymm, ymm, mem256": 0.988,
        "vmulps xmm, xmm, mem128": 0.5,
        "vmulpd ymm, ymm, mem256": 0.878,
        "vmulps zmm, zmm, mem512": 1.0,
    }
    results = with_throughputs(cycles)
    assert set(suspects(results, X86.family)) == {"vfmsub213pd ymm, ymm, mem256", "vmulpd ymm, ymm, mem256"}


def test_a_throughput_just_under_a_cycle_is_a_suspect_with_no_sibling():
    cycles = {"aesenc xmm, mem128": 0.957, "imul reg64, reg64": 0.995, "adc reg64, mem64": 0.521}
    assert suspects(with_throughputs(cycles), X86.family) == {"aesenc xmm, mem128": {"throughput"}}


@pytest.mark.parametrize(
    ("first", "second", "doubt", "cycles", "also"),
    [
        (0.577, 0.5, None, 0.5, (0.577,)),
        (3318, 3728, None, 3318, (3728,)),
        (4.5, 4.49, None, 4.5, ()),
        (0.577, 0.4, Doubt.NEIGHBOUR, 0.577, ()),
    ],
)
def test_of_two_stable_throughputs_the_faster_stands_and_the_other_is_kept(
    first, second, doubt, cycles, also
):
    earlier = Earlier({"throughput": Throughput(cycles=first)}, ["throughput"])
    merged = earlier.merged("throughput", Measured(Throughput(cycles=second, stable=not doubt), doubt))
    assert merged == Measured(Throughput(cycles=cycles, also=also), doubt)
