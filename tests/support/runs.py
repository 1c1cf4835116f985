"""Small made-up runs for the tests of the store, comparisons and file formats."""

import importlib.util

import pytest
from msgspec.structs import replace

from opbench.results.records import run_json
from opbench.results.records.run import (
    Example,
    FormResult,
    Gap,
    Host,
    Latency,
    LatencyKind,
    PortUse,
    Run,
    Status,
    Throughput,
)

needs_x86_model = pytest.mark.skipif(not importlib.util.find_spec("iced_x86"), reason="needs iced-x86")

HOST = Host(target="x86-64", cpu="Test CPU", core="zen3", clock="calibrated")


def latency(cycles, source="op2", destination="op1", **fields):
    return Latency(cycles=cycles, source=source, destination=destination, **fields)


def form(name, *figures, **fields):
    return FormResult(
        form=name,
        status=fields.pop("status", Status.MEASURED),
        latency=tuple(figure for figure in figures if isinstance(figure, Latency)),
        throughput=tuple(figure for figure in figures if isinstance(figure, Throughput)),
        **fields,
    )


def run(*forms, **fields):
    return Run(host=fields.pop("host", HOST), forms=forms, **fields)


def written(path, a_run):
    path.write_text(run_json.dumps(a_run))
    return path


def full_run(**changes):
    """A run in which every field of every record is used."""
    forms = (
        form(
            "imul reg64, reg64",
            latency(
                3.0, "op1", spread=0.01, samples=9, snippet="imul rax, rbx", machine="m1", also=(3.5, 4.25)
            ),
            latency(3.01, spread=0.02),
            latency(4.0, destination="flags", kind=LatencyKind.AT_MOST, note="through setc"),
            Throughput(cycles=1.0, spread=0.004, also=(1.25,)),
            extension="base",
            llvm_opcode="IMUL64rr",
            example=Example("imul rax, rbx", "480fafc3"),
            instructions=1.0,
            uops=1.0,
            issue_slots=1,
            ports=(PortUse(1, ("b",)),),
        ),
        form(
            "xor reg32, reg32",
            latency(1.0),
            latency(None, variant="same register", kind=LatencyKind.INDEPENDENT),
            Throughput(cycles=0.25),
            Throughput(cycles=0.125, variant="same register", stable=False, note="busy sibling"),
            extension="base",
            llvm_opcode="XOR32rr",
            example=Example("xor eax, ebx", "31d8"),
            traits=("zero idiom", "simple"),
            ports=(PortUse(1, ("a", "b", "c", "d")),),
        ),
        form(
            "vaddps ymm, ymm, mem256",
            latency(3.0),
            latency(11.0, "op3.base"),
            Throughput(cycles=0.5),
            extension="avx",
            llvm_opcode="VADDPSYrm",
            example=Example("vaddps ymm0, ymm1, ymmword ptr [rdi]", "c5f45807"),
            gaps=(Gap("latency op3 -> op1", "no store feeds it"),),
            ports_reason="no mapping fits",
        ),
        form("cpuid", Throughput(cycles=2900.5, breaker=True), example=Example("cpuid", "0fa2")),
        form("hlt", status=Status.SKIPPED, reason="privileged"),
        form("ud2", status=Status.FAILED, reason="SIGILL"),
    )
    host = replace(
        HOST,
        name="node7",
        microcode="0xa0011d1",
        kernel="6.1.0",
        hypervisor="KVM",
        smt="on",
        store_bypass="vulnerable",
        mitigations={"mds": "Not affected"},
        opbench="0.1.0",
        vector_bits=256,
        details={"family": "25"},
    )
    fields = {"label": "nightly", "created": "2026-03-01T04:05:06+00:00", "settings": {"only": "*"}}
    return replace(run(*forms, host=host, issue_width=6, **fields), **changes)
