"""Ports in the store, and wherever a run is shown."""

import json

import pytest
from msgspec.structs import replace

from opbench.bench.ports.layout import Layout, named, port_uses
from opbench.bench.ports.stored import layout_of, with_layout, with_stored_ports
from opbench.results.formats import csv_table
from opbench.results.records.run import PortUse, Throughput
from opbench.results.store.store import Store
from support.runs import HOST, form, latency, run

LAYOUT = Layout(4, {0b011: ("first", "second"), 0b100: ("third",)})
FIGURES = latency(1.0), Throughput(cycles=1.0)


def with_ports(layout=LAYOUT, **fields):
    forms = (
        form("two", *FIGURES, ports=port_uses({0b011: 2, 0b100: 1}), issue_slots=2),
        form("move", *FIGURES, ports=(), issue_slots=1),
        form("odd", *FIGURES, ports_reason="no mapping explains it"),
    )
    return with_layout(run(*forms, **fields), layout)


def saved(*runs):
    with Store() as store:
        return [store.save(x) for x in runs]


def fresh():
    return run(*(form(name, *FIGURES) for name in ("two", "move", "odd", "new")))


def test_ports_are_named_by_letters():
    assert port_uses({0b110: 1, 1 << 26: 2}) == (PortUse(2, ("aa",)), PortUse(1, ("b", "c")))
    assert named(["b", "c"]) == 0b110


def test_the_layout_and_the_ports_come_back_from_the_store():
    (run_id,) = saved(with_ports())
    with Store() as store:
        loaded = store.load(run_id)
    assert (layout_of(loaded), loaded.forms) == (LAYOUT, with_ports().forms)


@pytest.mark.parametrize("text", ["", "[]", '{"a": []}', '{"a": [1]}', '{"p0": ["add"]}'])
def test_a_damaged_layout_is_no_layout(text):
    assert layout_of(run(issue_width=4, settings={"port blockers": text})) is None


def test_a_new_measurement_gets_the_stored_ports_and_says_whose_they_are(capsys):
    (run_id,) = saved(with_ports())
    result = with_stored_ports(fresh())
    assert result.forms == (*with_ports().forms, fresh().forms[-1])
    assert (result.issue_width, result.settings["ports from"]) == (4, run_id)
    assert run_id in capsys.readouterr().err


def test_the_ports_of_another_cpu_are_not_borrowed():
    saved(with_ports(host=replace(HOST, cpu="Another CPU")))
    assert with_stored_ports(fresh()) == fresh()


def test_ports_of_two_layouts_are_never_mixed():
    older = with_ports()
    older = replace(older, settings={**older.settings, "ports found": "2020-01-01T00:00:00.000+00:00"})
    newer = with_ports(Layout(4, {0b110: ("first",), 0b001: ("third",)}))
    saved(replace(newer, forms=newer.forms[1:2]), older)
    assert [x.ports for x in with_stored_ports(fresh()).forms] == [None, (), None, None]


@pytest.mark.parametrize(
    "command", [("show",), ("export", "--format", "markdown"), ("export", "--format", "csv")], ids=" ".join
)
def test_ports_no_port_and_unknown_ports_all_read_differently(opbench, command):
    saved(with_ports())
    text = opbench(command[0], "latest", *command[1:]).stdout.replace("\\*", "*")
    lines = text.replace("\n  ", " ").splitlines()
    for name, expected in ("two", "2*a/b + 1*c"), ("move", "none"), ("odd", "no mapping explains it"):
        assert expected in next(line for line in lines if line.lstrip("| ").startswith(name))


def test_json_has_the_ports_the_slots_and_the_width(opbench):
    saved(with_ports())
    data = json.loads(opbench("show", "latest", "--json").stdout)
    two, move, odd = data["forms"]
    assert two["ports"] == [{"count": 2, "ports": ["a", "b"]}, {"count": 1, "ports": ["c"]}]
    assert (data["issue_width"], two["issue_slots"], move["ports"]) == (4, 2, [])
    assert ("ports" in odd, odd["ports_reason"]) == (False, "no mapping explains it")


def test_csv_keeps_all_that_a_prediction_needs():
    read = csv_table.read(csv_table.write(with_ports()), "f")
    assert (layout_of(read), read.forms) == (LAYOUT, with_ports().forms)
