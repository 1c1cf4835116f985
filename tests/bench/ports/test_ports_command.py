"""`opbench ports`, with a simulated CPU's timings for its mixes, and with this host's."""

import json
import re

import pytest

from opbench.bench.cli import main
from opbench.bench.commands import ports
from opbench.bench.ports import core, survey
from opbench.bench.ports.classes import Candidate
from opbench.bench.ports.gauge import NOT_WHOLE, STOPPED, Mix, NoisyError
from opbench.bench.ports.host_machine import HostMachine, candidates
from opbench.bench.ports.stored import StoredPorts
from opbench.bench.sweep.options import Options
from opbench.bench.sweep.session import Session
from opbench.results.records.run import Throughput
from opbench.results.store.store import Store
from support.runs import form, run
from support.simulated_cpu import SimulatedCpu

BLOCKERS = {"plain": ["012"], "narrow": ["1"]}


@pytest.fixture(scope="module")
def host():
    """This host, and the names of two simple forms of it."""
    with Session(Options()) as session:
        if session.host.emulated:
            pytest.skip("an emulator has no ports")
        forms = [x for x in session.target.forms_within(session.features) if x.mnemonic in ("add", "sub")]
        simple = candidates(session.target.idioms, forms)
        return session.host, [next(x.form for x in simple if x.form.startswith(m)) for m in ("add", "sub")]


@pytest.fixture
def simulate(host, monkeypatch):
    """Stores a sweep of two forms: one with two µops, and one that no mapping explains."""
    here, (good, odd) = host
    with Store() as store:
        store.save(run(form(good, Throughput(cycles=1.0)), form(odd, Throughput(cycles=1.6)), host=here))

    def with_width(width):
        cpu = SimulatedCpu(width, BLOCKERS | {good: ["012", "1"], odd: ["1"]}, least_cycles={odd: 1.6})
        monkeypatch.setattr(core, "HostMachine", lambda *_: cpu)
        monkeypatch.setattr(core, "candidates", lambda *_: list(map(Candidate, BLOCKERS)))
        return good, odd

    return with_width


def test_ports_are_printed_and_kept_in_the_run_that_has_the_figures(simulate, capsys, opbench):
    good, _ = simulate(5)
    assert main(["ports", good]) == 0
    printed = capsys.readouterr().out
    assert "1*a + 1*a/b/c" in printed
    assert "The issue width is 5." in printed
    assert re.search(r"this layout is off by\s+\d\.\d%", " ".join(printed.split()))
    assert [line.split() for line in printed.splitlines()[-2:]] == [["a", "narrow"], ["a/b/c", "plain"]]
    with Store() as store:
        (summary,) = store.runs()
        assert [x.ports is None for x in store.load(summary.id).forms] == [False, True]
    (measured,) = json.loads(opbench("measure", good, "--json").stdout)["forms"]
    assert measured["ports"] == [{"count": 1, "ports": ["a"]}, {"count": 1, "ports": ["a", "b", "c"]}]


def test_a_named_form_that_no_mapping_explains_says_so_and_fails(simulate, capsys):
    assert main(["ports", *simulate(5), "--json"]) == 1
    printed = capsys.readouterr()
    good, odd = json.loads(printed.out)["forms"]
    assert ("ports" in good, "ports" in odd) == (True, False)
    assert f"{odd['form']} has no ports: it seems to use 1*a, but that would take 1.00 cycles" in printed.err


def test_a_busy_core_gives_no_ports_and_leaves_the_stored_ones(simulate, capsys):
    good, _ = simulate(5)
    main(["ports", good])
    simulate(3.5)
    assert main(["ports", good]) == 1
    assert f"has no ports: {NOT_WHOLE}" in capsys.readouterr().err
    with Store() as store:
        assert store.load(store.runs()[-1].id).forms[0].ports


@pytest.mark.parametrize("stopped_in", ["proven_layout", "PortsCore._count"])
def test_ctrl_c_says_what_was_not_reached_and_leaves_the_stored_ports(
    host, simulate, capsys, monkeypatch, stopped_in
):
    def interrupt(*_):
        raise KeyboardInterrupt

    good, _ = simulate(5)
    main(["ports", good])
    capsys.readouterr()
    monkeypatch.setattr(f"{core.__name__}.{stopped_in}", interrupt)
    assert main(["ports", good, "--json"]) == 130
    assert json.loads(capsys.readouterr().out)["forms"][0]["ports_reason"] == STOPPED
    with Store() as store:
        assert StoredPorts(store, host[0]).forms([good])[good][1].ports


def test_a_whole_search_that_was_stopped_goes_on_where_it_was(simulate, capsys, monkeypatch):
    good, odd = simulate(5)
    monkeypatch.setattr(ports, "swept_forms", lambda target, *_: [target.form(good), target.form(odd)])
    monkeypatch.setattr(survey, "batches", lambda names: [[name] for name in names])
    asked, count = [], core.PortsCore._count

    def find_but_once(own, item):
        asked.extend(item.paces)
        if asked == [good, odd]:
            raise KeyboardInterrupt
        return count(own, item)

    monkeypatch.setattr(core.PortsCore, "_count", find_but_once)
    assert main(["ports"]) == 130
    assert main(["ports"]) == 0
    assert asked.count(good) == 1
    with Store() as store:
        (summary,) = store.runs()
        first, second = store.load(summary.id).forms
    assert len(first.ports) == 2
    assert second.ports_reason.startswith("it seems to use 1*a")


def test_a_form_that_a_neighbour_disturbs_comes_again_and_costs_no_other(simulate, capsys, monkeypatch):
    good, odd = simulate(5)
    count = core.PortsCore._count

    def disturbed(own, item):
        if odd in item.paces:
            raise NoisyError("never quiet")
        return count(own, item)

    in_parts = survey.batches
    first = iter([[[good, odd]]])
    monkeypatch.setattr(survey, "batches", lambda names: next(first, None) or in_parts(names))
    monkeypatch.setattr(core.PortsCore, "_count", disturbed)
    assert main(["ports", good, odd, "--json"]) == 1
    forms = json.loads(capsys.readouterr().out)["forms"]
    assert [x.get("ports_reason") for x in forms] == [None, "never quiet"]


def test_an_unknown_name_is_bad_input(opbench):
    done = opbench("ports", "nosuchthing")
    assert (done.returncode, done.stdout) == (2, "")
    assert "nosuchthing" in done.stderr


def test_a_real_mix_takes_longer_with_more_in_it(host):
    _, (first, second) = host
    with Session(Options()) as session:
        machine = HostMachine(session.core.sampler, session.core.engine, session.core.compiler)
        programs = (machine._staged(Mix(((first, n), (second, n)))) for n in (2, 20))
        few, many = (session.core.engine.time(x).cycles for x in programs)
    assert 3 < many / few < 30


@pytest.mark.parametrize(("nops_a_cycle", "is_chosen"), [(8, True), (14, False)])
def test_the_filler_of_mixes_is_the_fastest_in_a_mix_unless_it_is_fused(monkeypatch, nops_a_cycle, is_chosen):
    rates = {"nop": nops_a_cycle, "nop mem64": 6}
    monkeypatch.setattr(
        HostMachine, "times", lambda _, mixes, careful: [1 / rates.get(x.parts[0][0], 7) for x in mixes]
    )
    with Session(Options()) as session:
        machine = HostMachine(session.core.sampler, session.core.engine, session.core.compiler)
        assert machine.nop == ("nop" if is_chosen else "mov reg64, reg64")
