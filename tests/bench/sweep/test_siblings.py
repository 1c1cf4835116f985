from opbench.bench.sweep.siblings import suspects
from opbench.results.records.run import FormResult, Latency, LatencyKind, Status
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
