"""Predictions from a made-up core with ports and probes, and what they say to change."""

from contextlib import closing

import pytest
from msgspec.structs import replace

from opbench.bench import api
from opbench.bench.ports.layout import Layout
from opbench.bench.ports.stored import with_layout
from opbench.results.analysis.port_pressure import spread
from opbench.results.records.run import LatencyKind, PortUse, Probed, Throughput
from opbench.results.store.store import Store
from opbench.snippets.sources.reader import Reader
from opbench.targets import registry
from support.commands import called
from support.runs import form, latency, run, written

pytest.importorskip("support.x86")

AT_MOST = LatencyKind.AT_MOST


def ported(name, ports, *figures):
    return form(name, *figures, ports=tuple(PortUse(1, tuple(x)) for x in ports.split()), issue_slots=1)


def each(cycles, sources="op1 op2", **more):
    return [latency(cycles, source, **more) for source in sources.split()]


def load(name, cycles=4.0):
    return ported(name, "lm", latency(cycles, "op2.base"), latency(5.0, kind=AT_MOST), Throughput(cycles=0.5))


FORMS = (
    ported("nop", ""),
    ported("mov reg64, reg64", "", latency(0.0)),
    ported("add reg64, reg64", "abc", *each(0.96)),
    ported("add reg64, imm8", "abc", *each(1.0, "op1")),
    ported("cmp reg64, reg64", "abc"),
    ported("jne rel8", "a"),
    ported("imul reg64, reg64", "b", *each(3.0)),
    ported("lea reg64, mem", "abc", latency(1.0, "op2.base"), Throughput(cycles=0.33)),
    ported("div reg64", "b", latency(20.0, "rax", "rax", variant="fast values"), latency(None, "rdx", "rax")),
    ported("addps xmm, xmm", "x", *each(2.0)),
    ported("addps xmm, mem128", "x lm", *each(4.0, "op1")),
    ported("mulps xmm, xmm", "y", *each(3.0)),
    ported("paddd xmm, xmm", "xy", *each(1.0), *each(2.0, variant="full scheduler")),
    *(load(f"mov reg{bits}, mem{bits}") for bits in (32, 64)),
    *(ported(f"mov mem{x}, reg{x}", "st", latency(None), Throughput(cycles=0.5)) for x in (32, 64)),
)


def forwarding(stored, loaded, *points):
    curve = tuple((offset, cycles) for offset, (cycles, _) in enumerate(points))
    return Probed(
        name=f"forwarding {stored} to {loaded}", value=1, curve=curve, outcomes=tuple(x for _, x in points)
    )


FORWARDING = (
    forwarding(4, 8, (12, "failed")),
    forwarding(8, 8, (0.5, "renamed")),
    forwarding(8, 4, (0.5, "renamed"), (6, "forwarded")),
)


def value(name, number, *curve):
    return (Probed(name=name, value=number, curve=curve),)


def loops(*curve):
    return sum((value(f"loops of {x}-byte instructions", 1, *curve) for x in (3, 4)), ())


READER = Reader(registry.host())


@pytest.fixture(scope="module", autouse=True)
def close_the_reader():
    with closing(READER):
        yield


def assembled(text):
    """One assembler for all, since each takes a tenth of a second to start."""
    (source,) = READER.assembly(text, "a.s", "a.s")
    return source.code.hex()


def predicted(text, structure=(), **options):
    core = run(*FORMS, issue_width=4, structure=structure)
    (snippet,) = api.predict(hex=assembled(text), on=core, **options).json["snippets"]
    return snippet["predictions"][0]


MOVES = "mov rax, rsi; add rax, rdi; mov rbx, rsi; add rbx, rdi; nop; nop"
BRANCH = "1: nop; nop; nop; add rcx, 1; jne 1b"
LONG_PATH = "mov rax, rbx;" + "imul rax, rcx;" * 12


@pytest.mark.parametrize(
    ("text", "structure", "without", "cycles", "by"),
    [
        (MOVES, value("fusion mov + add", 1), 1.5, 1, "width"),
        (MOVES, value("fusion mov + add", 2), 1.5, 1.5, "width"),
        (MOVES.replace("add rbx", "add rcx"), value("fusion mov + add", 1), 1.5, 1.25, "width"),
        (BRANCH, value("fusion add + je", 1), 1.25, 1, "chain"),
        (BRANCH, value("taken branches", 0.5), 1.25, 2, "front end"),
        (BRANCH, loops((4, 1), (5, 3), (6, 3)), 1.25, 3, "front end"),
        (BRANCH, loops((4, 1), (5, 3), (6, 1.5)), 1.25, 1.5, "front end"),
        ("nop;" * 5, loops((5, 3)), 1.25, 1.25, "width"),
        ("nop; mov rax, rbx", value("delivery", 2, (1, 0.25), (3, 0.75)), 0.5, 1, "front end"),
        ("nop;" * 8, value("op cache", 4, (4, 0.25), (8, 1)), 2, 8, "front end"),
        ("addps xmm0, xmm1; mulps xmm0, xmm2", value("bypass float add + float multiply", 2), 5, 7, "chain"),
        ("addps xmm0, xmm1; addps xmm0, xmm2", value("bypass float add + float multiply", 2), 4, 4, "chain"),
        ("mov [rdi], eax; mov rax, [rdi]", FORWARDING, 6, 12, "chain"),
        ("mov [rdi], rax; mov eax, [rdi+1]", FORWARDING, 6, 6, "chain"),
        ("mov rax, [rdi]; imul rax, rbx; mov [rdi], rax", FORWARDING, 9, 3, "chain"),
        ("mov rdi, rsi; mov rax, [rdi]; imul rax, rbx; mov [rdi], rax", FORWARDING, 9, 9, "chain"),
        ("mov [rdi], eax; mov rbx, [rdi]", value("blocked loads", 11), 0.5, 11, "throughput"),
        ("mov [rdi], eax; mov rbx, [rdi+4]", value("blocked loads", 11), 0.5, 0.5, "ports"),
        ("mov [rdi], rax; mov [rsi], rax", value("scattered stores", 1), 1, 2, "throughput"),
        ("mov [rdi], rax; mov [rdi+8], rax", value("scattered stores", 1), 1, 1, "ports"),
        ("mov [rdi], rax; mov [rsi], rax", value("scattered stores", 0.5), 1, 1, "ports"),
        ("lea rax, [rip+64]", value("own address", 1), 0.333, 1, "throughput"),
        (
            "lea rax, [rsi+8]; cmp rax, rbx",
            value("scheduling", 2, (0, 0.33), (1, 0.67)),
            0.667,
            1,
            "scheduler",
        ),
        (
            "lea rax, [rsi+8]; cmp rcx, rbx",
            value("scheduling", 2, (0, 0.33), (1, 0.67)),
            0.667,
            0.667,
            "ports",
        ),
        (LONG_PATH, value("reorder buffer", 13), 12, 18, "window"),
        (LONG_PATH, value("reorder buffer", 400) + value("integer schedulers", 2), 12, 27, "window"),
        (LONG_PATH, value("reorder buffer", 400), 12, 12, "ports"),
    ],
)
def test_each_probe_changes_only_the_code_that_it_is_about(text, structure, without, cycles, by):
    found = predicted(text, structure)
    assert (predicted(text)["cycles"], found["cycles"], found["by"]) == (without, cycles, by)


def test_an_unstable_probe_is_not_used():
    assert predicted(MOVES, (replace(*value("fusion mov + add", 1), stable=False),))["cycles"] == 1.5


@pytest.mark.parametrize(("nops", "cycles"), [(0, 2), (3, 1), (5, 1.5)])
def test_a_chain_fills_the_scheduler_only_if_nothing_else_holds_it_back(nops, cycles):
    assert predicted("paddd xmm0, xmm1;" + "nop;" * nops)["cycles"] == cycles


def test_a_latency_that_is_nearly_whole_does_not_add_up_its_error():
    assert predicted("add rax, rbx;" * 10)["cycles"] == 10


@pytest.mark.parametrize(
    ("text", "structure", "change"),
    [
        ("1: addps xmm0, [rdi]; add rdi, 16; cmp rdi, rsi; jne 1b", (), "4 accumulators would make it 1.00"),
        (
            "imul rax, rbx; add rax, rcx",
            (),
            "taking 3.00 cycles off the chain through rax would make it 1.00",
        ),
        (
            "imul rax, rbx; mov [rdi], rax",
            (),
            "taking 2.00 cycles off the chain through rax would make it 1.00",
        ),
        ("addps xmm0, [rdi]; addps xmm1, [rsi]", (), "4 accumulators in place of 2 would make it 2.00"),
        ("mov rax, [rax]", (), "interleaving 8 independent chains would make it 0.50"),
        ("mov rax, [rdi]; add rdi, 8", (), "unrolling it twice would make it 0.50"),
        (
            "mov rax, rsi; imul rax, rbx; mov rcx, rsi; imul rcx, rbx",
            (),
            "1 fewer µop on b would make it 1.00",
        ),
        ("nop;" * 7 + "mov rax, [rdi]", (), "6 fewer instructions would make it 0.50"),
        # Two copies would be fed no faster, and three are.
        (BRANCH, loops((5, 3), (10, 6), (15, 3.75)), "unrolling it 3 times would make it 1.25"),
    ],
)
def test_the_next_limit_comes_with_what_reaching_it_takes(text, structure, change):
    found = predicted(text, structure)["next"]
    assert (found["change"], f"{found['limit']['cycles']:.2f}") == (f"{change} a pass", change[-4:])


def test_explain_has_each_latency_on_the_chain_and_evens_out_the_ports(capsys, tmp_path):
    path = written(tmp_path / "run.json", run(*FORMS, issue_width=4))
    lines = called(
        capsys, "predict", "--on", path, "--explain", "--asm", "imul rax, rbx; add rax, rcx; nop"
    ).out.splitlines()
    start = lines.index("    chain slots  a b  c  instruction")
    assert lines[start + 1 : start + 5] == [
        "        3     1    1     imul rax, rbx",
        "        1     1 .5   .5  add rax, rcx",
        "              1          nop",
        "        4     3 .5 1 .5  in all",
    ]
    assert predicted("nop")["explanation"] == []
    assert predicted("imul rax, rbx", explain=True)["explanation"] == [
        {"instruction": 0, "latency": 3, "slots": 1, "ports": {"b": 1}}
    ]


def test_overlapping_sets_of_ports_end_up_level():
    uops = {0b0011: 3, 0b0110: 2, 0b1100: 3}
    parts = spread(uops)
    assert [round(sum(n * parts[x].get(1 << at, 0) for x, n in uops.items()), 3) for at in range(4)] == [
        2
    ] * 4


@pytest.mark.parametrize(
    ("text", "total", "chain"),
    [
        ("mov rax, [rdi]; mov [rdi], rax", "~6.00", "≤6.00"),
        ("mov [rdi], eax; mov rax, [rdi]", "~6.00", "~6.00"),
        ("mov edx, 0; div rbx", "~20.00", "~20.00"),
        ("imul rax, rbx; bswap rcx", "≥3.00", " 3.00"),
    ],
)
def test_a_sign_is_printed_only_where_it_is_true(capsys, tmp_path, text, total, chain):
    out = called(
        capsys, "predict", "--on", written(tmp_path / "run.json", run(*FORMS)), "--hex", assembled(text)
    ).out
    assert f": {total} cycles a pass" in " ".join(out.split()) and f"{chain} cycles for the chain" in out


def test_what_a_run_lacks_is_said_and_a_stored_one_borrows_it_from_its_cpu(capsys):
    bare = [replace(x, ports=None, issue_slots=None) for x in FORMS]
    words = "predict", "--on", "new", "--hex", assembled("mov rax, rsi; imul rax, rbx")
    with Store() as store:
        store.save(run(*bare, label="new"))
        assert called(capsys, *words, "--json").json["runs"][0]["lacks"] == ["ports", "probe"]
        assert "has no ports" in (out := called(capsys, *words).out) and "has no probe" in out
        older = run(*FORMS, created="2001-01-01T00:00:00+00:00", structure=value("delivery", 4, (1, 0.25)))
        store.save(with_layout(older, Layout(4, {2: ("imul",)})))
    done = called(capsys, *words, "--json")
    assert (done.json["runs"][0]["lacks"], done.json["snippets"][0]["predictions"][0]["by"]) == ([], "ports")
    assert "new has no probe, so that of run" in done.err and "new has no ports" in done.err
