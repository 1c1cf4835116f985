"""Made-up sweeps with noise like a cloud VM's, for the tests and benchmarks of history and the dashboard."""

import itertools
import random
from datetime import UTC, datetime, timedelta

from opbench.results.records.run import (
    Example,
    FormResult,
    Host,
    Latency,
    LatencyKind,
    Run,
    Status,
    Throughput,
)

_SHAPES = [
    ("base", "", "reg64, reg64"),
    ("base", "", "reg32, mem32"),
    ("base", "", "reg64, imm8"),
    ("sse2", "p", "xmm, xmm"),
    ("avx2", "vp", "ymm, ymm, ymm"),
    ("avx2", "vp", "ymm, ymm, mem256"),
    ("avx512f", "vp", "zmm{k}{z}, zmm, mem32{1to16}"),
]
_STEMS = ["add", "and", "cmp", "div", "mul", "or", "rol", "shl", "sub", "xor"]
_PAIRS = [("op1", "op1"), ("op2", "op1"), ("op1", "flags"), ("op2", "flags")]
_FIRST_DAY = datetime(2025, 3, 1, 2, tzinfo=UTC)


def form_names(count):
    """Pairs of a name and an extension: `add reg64, reg64` first, and `adda ...` once the stems run out."""
    suffixes = (
        "".join(letters) for size in range(3) for letters in itertools.product("bdhqsw2x", repeat=size)
    )
    names = (
        (f"{prefix}{stem}{suffix} {operands}", extension)
        for suffix in suffixes
        for stem in _STEMS
        for extension, prefix, operands in _SHAPES
    )
    return list(itertools.islice(names, count))


def host(core="zen3", **fields):
    usual = {
        "target": "x86-64",
        "cpu": f"Made-up {core}",
        "clock": "calibrated",
        "microcode": "0x10",
        "kernel": "6.1",
    }
    return Host(core=core, **usual | fields)


def date(day):
    return (_FIRST_DAY + timedelta(days=day)).isoformat()


def sweep(day, forms=70, core="zen3", scale=None, label=None, **host_fields):
    """One night's sweep. `scale` maps a form's name to a factor for its throughput."""
    noise = random.Random(f"{core} {day}")
    results = [
        _form(name, extension, core, noise, (scale or {}).get(name, 1))
        for name, extension in form_names(forms)
    ]
    return Run(host=host(core, **host_fields), forms=tuple(results), created=date(day), label=label)


def _form(name, extension, core, noise, scale):
    truth = random.Random(name)
    if random.Random(name + core).random() < 0.4:
        truth = random.Random(name + core + "own")
    latency, rate = truth.choice([1, 1, 2, 3, 4, 5, 12]), truth.choice([0.25, 0.5, 0.5, 1, 1, 2, 6])
    snippet = f"# {name}\n" + f"{name.partition(' ')[0]} rax, rbx\n" * 24
    latencies = tuple(
        Latency(
            source=source,
            destination=destination,
            kind=LatencyKind.AT_MOST if "mem" in name and source == "op2" else LatencyKind.EXACT,
            snippet=f"# {source} to {destination}\n{snippet}",
            **_noisy(latency + 4 * ("mem" in name and source == "op2"), noise),
        )
        for source, destination in _PAIRS[: 4 if extension == "base" else 3]
    )
    return FormResult(
        form=name,
        status=Status.MEASURED,
        extension=extension,
        example=Example(name, "4801d8"),
        latency=latencies,
        throughput=(Throughput(snippet=snippet, **_noisy(rate * scale, noise)),),
    )


def _noisy(cycles, noise):
    """Half a percent of jitter. A neighbour spoils 2% of the figures, and a tenth of those go unnoticed."""
    luck = noise.random()
    factor = noise.uniform(1.1, 2) if luck < 0.02 else noise.gauss(1, 0.005)
    return {
        "cycles": round(cycles * factor, 3),
        "spread": round(cycles * 0.004, 3),
        "stable": not 0.002 <= luck < 0.02,
        "samples": 15,
    }
