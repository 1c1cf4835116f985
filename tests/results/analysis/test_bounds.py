"""What `opbench run` says of real code, given made-up figures and a made-up time."""

import json
from contextlib import closing

import pytest
from msgspec.structs import replace

from opbench.bench.engine.program import Doubt, Timing
from opbench.bench.ports.layout import Layout
from opbench.bench.ports.stored import with_layout
from opbench.bench.usercode import summary
from opbench.bench.usercode.dataflow import dataflow_of
from opbench.bench.usercode.host_bounds import HostBounds, with_bound
from opbench.bench.usercode.measurement import Measurement
from opbench.results.analysis import bounds
from opbench.results.analysis.chains import slowest_chain
from opbench.results.analysis.core_model import CoreModel
from opbench.results.records import snippet_records
from opbench.results.records.dataflow import Wait
from opbench.results.records.run import LatencyKind, PortUse, Probed, Throughput
from opbench.results.records.snippet_records import ChainLink, LimitKind
from opbench.results.reports import snippet_report, snippet_table
from opbench.results.store.store import Store
from opbench.snippets.blocks.seeds import Seeds
from opbench.snippets.blocks.straighten import read_block
from opbench.snippets.sources.reader import Reader
from opbench.targets import registry
from opbench.targets.values import ZERO
from support.runs import HOST, form, latency, run

on_x86 = pytest.mark.skipif(registry.host().name != "x86-64", reason="the snippets are for an x86-64 host")


def ported(name, ports, *figures, **fields):
    uses = tuple(PortUse(1, tuple(use)) for use in ports.split())
    return form(name, *figures, ports=uses, issue_slots=1, **fields)


def both(cycles):
    return latency(cycles, "op1"), latency(cycles, "op2")


FORMS = (
    ported("imul reg64, reg64", "b", *both(3.0)),
    ported("imul reg64, reg64, imm8", "b", latency(3.0)),
    ported("add reg64, reg64", "abc", *both(1.0)),
    ported("xor reg32, reg32", "abc", *both(1.0), traits=("zero idiom",)),
    ported("mov reg64, reg64", "", latency(0.0)),
    ported("mov reg64, mem64", "de", latency(4.0, "op2.base"), latency(5.0, kind=LatencyKind.AT_MOST)),
    ported("mov mem64, reg64", "d", latency(5.0, kind=LatencyKind.AT_MOST)),
    ported("popcnt reg64, reg64", "a", latency(2.0)),
    ported("lzcnt reg64, reg64", "ab", latency(None, kind=LatencyKind.INDEPENDENT)),
    ported(
        "lea reg64, mem",
        "abc",
        *(latency(1.0, "op2.base"), Throughput(cycles=0.33)),
        *(
            latency(2.0, "op2.base", variant="base+index+disp"),
            Throughput(cycles=1.0, variant="base+index+disp"),
        ),
    ),
    ported("paddb xmm, xmm", "ab", latency(1.0, "op1"), latency(2.0, "op1", variant="full scheduler")),
    form("sqrtpd xmm, xmm", Throughput(cycles=9.0), ports_reason="too slow"),
)


READER = Reader(registry.host())


@pytest.fixture(scope="module", autouse=True)
def close_the_reader():
    with closing(READER):
        yield


def timed(text, cycles, doubt=None):
    (source,) = READER.assembly(text, "a.s", "a.s")
    timing = Timing(cycles, samples=5, doubt=doubt)
    block = read_block(registry.host(), source)
    measurement = Measurement(block, timing, (), Seeds({}, ZERO, {}), None)
    return summary.measured(measurement), dataflow_of(registry.host(), block)


def judged(text, cycles, width=4, doubt=None):
    return with_bound(*timed(text, cycles, doubt), CoreModel("x86-64", FORMS, width))


def verdict(result):
    return " ".join(snippet_report.details(result).partition("bound by:")[2].partition("limits:")[0].split())


@on_x86
@pytest.mark.parametrize(
    ("text", "cycles", "expected"),
    [
        ("imul rax, rbx; add rax, rcx", 4, "the chain through rax: imul (0) -> add (4)"),
        ("add rcx, rdx; add rcx, rdx; imul rax, rbx", 3, "the chain through rax: imul (6)"),
        # Of two ways round, the one with fewer instructions is the slower.
        (
            "imul rbx, rax, 3; add rax, rdx; add rax, rdx; add rax, rbx",
            4,
            "the chain through rax: imul (0) -> add (a)",
        ),
        (
            "mov rcx, rax; imul rax, rbx, 3; popcnt rbx, rcx",
            2.5,
            "the chain through rax, rbx: mov (0) -> popcnt (7) -> imul (3), over 2 passes",
        ),
        ("paddb xmm0, xmm1", 2, "the chain through xmm0: paddb (0), with a full scheduler"),
        ("mov rax, [rax]", 4, "the chain through rax: mov (0)"),
        ("lea rax, [rax+8]", 1, "the chain through rax: lea (0)"),
        ("lea rax, [rax+rbx+8]", 2, "the chain through rax: lea (0)"),
        ("lea rax, [rcx+rbx+8]", 1, "the throughput of lea reg64, mem"),
        ("imul rax, rdx, 3; imul rbx, rdx, 3", 2, "port b"),
        ("imul rax, rdx, 3; popcnt rbx, rdx; lzcnt rcx, rdx", 1.5, "ports a/b"),
        ("lzcnt rax, rax; lzcnt rax, rax; lzcnt rax, rax", 1.5, "ports a/b"),
        ("xor eax, eax;" * 8, 2, "the issue width of 4"),
        ("sqrtpd xmm0, xmm1; sqrtpd xmm2, xmm1; add rax, rbx", 18, "the throughput of sqrtpd xmm, xmm"),
        ("imul rax, rbx", 5, f"not known: {bounds.NO_PROBE}"),
        ("imul rax, rbx", 2, f"not known: {bounds.FASTER}"),
        ("bswap rax; add rbx, rcx", 2, f"not known: {bounds.LACKING}"),
        ("mov rax, [rdi]; mov [rdi], rax", 6, "the chain through [rdi]: mov (0) -> mov (3)"),
        ("mov rax, [rdi]; mov [rdi], rax", 3, f"not known: {bounds.PERHAPS_A_CHAIN}"),
    ],
)
def test_a_limit_is_named_only_if_it_accounts_for_the_time(text, cycles, expected):
    assert verdict(judged(text, cycles)) == expected


@on_x86
def test_an_unstable_time_has_no_bound():
    assert judged("imul rax, rbx", 3, doubt=Doubt.NEIGHBOUR).bound.reason == bounds.UNSTABLE


@on_x86
def test_a_sweep_alone_is_enough_to_name_a_chain():
    assert judged("imul rax, rbx", 3, width=None).bound.by is LimitKind.CHAIN
    assert judged("bswap rax", 1, width=None).bound.reason == bounds.NO_PORTS


@on_x86
def test_every_limit_is_printed_and_is_in_the_json():
    result = judged("imul rax, rbx; bswap rcx", 3)
    assert snippet_report.details(result).splitlines()[-4:] == [
        "  limits:    3.00 cycles for the chain through rax: imul (0)",
        "             1.00 cycles for port b",
        "             0.50 cycles for the issue width of 4",
        "  no ports:  bswap reg64",
    ]
    assert "chain: rax" in snippet_table.side_by_side([result, result], True)
    (data,) = json.loads(snippet_records.dumps(HOST, True, [result]))["snippets"]
    chain, ports, width = data["bound"]["limits"]
    assert (data["bound"]["by"], data["bound"]["without_ports"]) == ("chain", ["bswap reg64"])
    assert chain["chain"] == {
        "through": ["rax"],
        "links": [{"instruction": 0, "input": "op1", "output": "op1"}],
    }
    assert (ports["ports"], width["width"], "dataflow" in data) == (["b"], 4, False)


@on_x86
def test_the_next_limit_is_printed_only_if_the_bound_explains_the_time():
    line = "  next:      3 accumulators would make it 1.00 a pass, bound by port b"
    assert [line in snippet_report.details(judged("imul rax, rbx", x)) for x in (3, 5)] == [True, False]


@on_x86
def test_figures_come_from_runs_of_the_same_cpu_with_the_usual_operands():
    slow = form("imul reg64, reg64", *both(7.0))
    with Store() as store:
        store.save(with_layout(run(*FORMS, created="2026-01-01T00:00:00+00:00"), Layout(4, {2: ("imul",)})))
        store.save(run(slow, host=replace(HOST, cpu="Another CPU")))
        store.save(run(slow, settings={"set op2": "rbx"}))
    stored = HostBounds(HOST)
    assert stored.added_to(*timed("nop", 1)).bound.missing == ("nop",)
    result = stored.added_to(*timed("imul rax, rbx", 3))
    assert [limit.cycles for limit in result.bound.limits] == [3.0, 1.0, 0.25]


@on_x86
def test_a_probe_of_the_same_cpu_counts_from_any_run_and_explain_is_passed_on():
    delivery = Probed(name="delivery", value=1, curve=((1, 1.0), (8, 1.0)))
    with Store() as store:
        store.save(with_layout(run(*FORMS, created="2026-01-01T00:00:00+00:00"), Layout(4, {2: ("imul",)})))
        store.save(run(structure=(delivery,)))
    stored = HostBounds(HOST, explains=True)
    bound = stored.added_to(*timed("popcnt rax, rbx; add rax, rcx", 2)).bound
    assert (bound.by, [x.slots for x in bound.explanation]) == (LimitKind.FRONT_END, [1, 1])
    slower = stored.added_to(*timed("imul rax, rbx", 5)).bound
    assert (slower.reason, slower.next) == (bounds.SLOWER, None)


@on_x86
@pytest.mark.parametrize(
    ("text", "cycles", "by"),
    [
        ("add rax, rbx", 14, "mispredictions"),
        ("add rax, rbx", 2, None),  # The core has learnt the pattern.
        ("add rax, rbx", 30, None),
        ("imul rax, rbx;" * 4, 14, None),
    ],
)
def test_mispredictions_are_named_only_if_they_alone_explain_most_of_the_time(text, cycles, by):
    core = CoreModel("x86-64", FORMS, 4, [Probed(name="mispredict penalty", value=20)])
    result = with_bound(*timed(text, cycles), core, surprises=0.5)
    assert (result.bound.by, verdict(result)) == (
        by,
        "mispredicted branches" if by else f"not known: {bounds.NO_PATH}",
    )


def test_a_long_way_into_a_chain_does_not_make_it_the_slowest():
    def wait(producer, consumer, carrier=""):
        return Wait(producer, "out", ChainLink(consumer, "in", "out"), carrier, int(bool(carrier)))

    found = slowest_chain({wait(0, 0, "x"): 2.0, wait(0, 1): 500.0, wait(1, 2): 1.0, wait(2, 2, "y"): 2.5})
    assert (found.cycles, found.chain.through) == (2.5, ("y",))
