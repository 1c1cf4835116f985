"""The site of two measured CPUs and an imported table, in Chromium."""

import base64
import re
import zlib

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from opbench.results.analysis.history import MAX_RUNS
from opbench.results.records.run import PORTS_FOUND, Origin, PortUse, Throughput
from support.browser import visit
from support.histories import date, host
from support.runs import form, latency, run
from support.site_runs import cells, choose_only, expect_forms

DIVIDE, LZCNT, PADDB, PDEP, SLDT = NAMES = "divps", "lzcnt", "paddb", "pdep", "sldt"
ONE_PORT = (PortUse(1, ("a",)),)


def zen2():
    forms = (
        form(PADDB, latency(1.0), Throughput(cycles=0.33)),
        form(PDEP, latency(900.0), Throughput(cycles=1)),
        form(SLDT, Throughput(cycles=4.0)),
    )
    return run(*forms, host=host("zen2", name="old-box.corp.example"), created=date(0))


def zen5(day):
    snippet = "# OPBENCH-SNIPPET pdep\n# broken: copies with breakers between them\npdep rax, rbx, rcx"
    rate = Throughput(
        cycles=1 + (day > 1), also=(3.141, 3.144, 3.17), snippet=snippet, machine="ash.corp.example"
    )
    forms = (
        form(DIVIDE, *(Throughput(cycles=2.5, variant=f"{x} values") for x in ("fast", "slow"))),
        form(LZCNT, latency(1.0)),
        form(PADDB, latency(1.0), latency(2.0, variant="full scheduler"), Throughput(cycles=0.25)),
        form(PDEP, latency(3.0), rate, ports=ONE_PORT if day == 0 else None),
        form(SLDT, Throughput(cycles=2400.0, trapped=True)),
    )
    name = "ash.corp.example" if day < 2 else "ash.corp.example, birch.corp.example"
    return run(*forms, host=host("zen5", name=name), created=date(day + 1), label=f"night {day}")


@pytest.fixture(scope="module")
def two(build):
    ends = latency(0.0, "any", "any", variant="lowest"), latency(3.0, "any", "any", variant="highest")
    table = run(
        form(DIVIDE, Throughput(cycles=6.0)), form(LZCNT, *ends), origin=Origin.REFERENCE, label="table"
    )
    return build([zen2(), *map(zen5, range(4)), table])


def test_those_that_differ_come_worst_first_by_ratio_with_trapped_forms_marked_and_last(page, two):
    visit(page, two, "table.html#sort=form")
    choose_only(page, "zen2", "zen5")
    page.get_by_label("Only those that differ").check()
    expect_forms(page, PDEP, PADDB, f"{SLDT} trapped")
    expect(page.locator("td.largest .pill")).to_have_text(["▼ 300×", "▼ 1.32×", "▲ 600×"])


def test_faster_only_lapses_when_one_cpu_is_left(page, two):
    visit(page, two, "table.html#way=faster&differ=1")
    expect_forms(page, PDEP, PADDB)
    choose_only(page, "zen2")
    expect_forms(page, PADDB, PDEP, SLDT)
    expect(page.get_by_label("Only those that differ")).to_be_hidden()


def test_a_table_meets_our_divide_and_the_zero_of_its_range_is_not_faster(page, two):
    visit(page, two, "table.html#differ=1")
    choose_only(page, "zen5", "table")
    expect_forms(page, LZCNT, DIVIDE)
    expect(page.locator("td.largest .pill")).to_have_text(["▲ 3×", "▲ 2.4×"])
    page.get_by_label("Keep").select_option("faster")
    expect(page.get_by_text("No form matches.")).to_be_visible()


def test_a_full_scheduler_stands_beside_the_latency(page, two):
    visit(page, two, "table.html")
    expect(cells(page, PADDB)).to_have_text(["1.00", "0.33", "1.002.00 full sched.", "▼0.25"])
    page.get_by_role("link", name=PADDB).click()
    page.get_by_role("radio", name="zen5").check()
    expect(page.locator(".matrix tbody td")).to_have_text(["1.002.00 full sched."])
    expect(page.locator(".comparison .full-scheduler")).to_have_text("2.00 full sched.")


def test_a_forms_page_keeps_earlier_ports_and_says_each_speed_once(page, two):
    visit(page, two, f"form.html#form={PDEP}")
    page.get_by_role("radio", name="zen5").check()
    expect(page.locator(".port")).to_have_text(["a"])
    expect(page.locator("section", has_text="1 µop on")).to_contain_text("“night 0”")
    expect(page.locator("summary .small")).to_have_text("at times 3.14 or 3.17 · on host 2")
    expect(page.locator(".snippet pre")).to_contain_text("pdep\n# copies with breakers")


def test_ports_stay_when_their_run_is_older_than_the_history(page, build):
    nights = [run(form(PDEP, latency(3.0)), created=date(day)) for day in range(MAX_RUNS + 1)]
    first = form(PDEP, latency(3.0), ports=ONE_PORT)
    nights[0] = replace(nights[0], forms=(first,), settings={PORTS_FOUND: date(0)})
    visit(page, build(nights), "table.html#ports=1")
    expect(page.locator("td.ports")).to_have_text("1*a")


def test_hosts_have_numbers_and_a_new_label_is_no_change_of_host(page, two):
    visit(page, two, "regressions.html")
    expect(page.locator(".event .chips li")).to_have_text(["host 2 → 2, 3"])
    packed = (re.search(r', "(.*)"\);', path.read_text())[1] for path in (two / "data").iterdir())
    data = b"".join(zlib.decompress(base64.b64decode(text)) for text in packed)
    assert b"night 3" in data and b"corp.example" not in data
