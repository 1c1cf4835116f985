"""Inference on the timings that real CPUs gave. `tests/benchmarks/record_timings.py` adds a CPU."""

from functools import cache

import pytest

from support import recordings


@cache
def replayed(name):
    recording = recordings.Recording.load(recordings.OWN / name)
    return recording.figures(), recording.data["figures"]


@pytest.mark.parametrize("name", sorted(path.name for path in recordings.OWN.glob("*.json.gz")))
def test_a_recording_gives_the_figures_that_it_must(name):
    found, expected = replayed(name)
    assert found == expected


@pytest.mark.parametrize(
    ("form", "figure", "cycles"),
    [
        ("paddb xmm, xmm", "latency op2 -> op1", 1),
        ("paddb xmm, xmm", "latency op2 -> op1 (full scheduler)", 2),
        ("orps xmm, xmm", "latency op1 -> op1", 1),
        ("vpaddd zmm{k}, zmm, zmm", "latency op3 -> op1", 1),
        ("imul reg64, reg64", "latency op2 -> flags.cf", 3),
        ("mov reg64, mem64", "latency op2.base -> op1", 4),
        ("vpcompressd zmm{k}{z}, zmm", "latency op1 -> op1 (false dependency)", 5),
        ("vextractf128 xmm, ymm, imm8", "latency op2 -> op1 (immediate 0)", 1),
    ],
)
def test_zen_5s_timings_give_its_known_latencies(form, figure, cycles):
    assert replayed("zen5.json.gz")[0][form][figure] == [pytest.approx(cycles, abs=0.1), "exact", True]
