"""Drives a built site's table in a browser."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from opbench.results.records.run import (
    Latency,
    Origin,
    Run,
    Throughput,
)
from support.browser import visit
from support.histories import date, host, sweep
from support.site_runs import ADD, IMUL, LOCK, OR, POR, VADD, cells, choose_only, expect_forms, form, zen3


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("add", [ADD, LOCK, VADD]),
        ("or", [OR, POR]),
        ("ADD mem", [LOCK, VADD]),
        ("imul64RR", [IMUL]),
        ("v*ps", [VADD]),
        ("zmm{k}", [VADD]),
        ("add reg64,reg64", [ADD]),
        ("imul add", [ADD, IMUL, LOCK]),
        ("or, v*ps imul reg", [OR, IMUL]),
        ("lock add", [LOCK]),
        ("([", []),
    ],
)
def test_typing_searches_the_table(page, site, query, found):
    visit(page, site, "table.html")
    page.keyboard.press("/")
    page.keyboard.type(query)
    expect_forms(page, *found)


@pytest.mark.parametrize("path", ["index.html", "table.html#sort=-form"])
def test_enter_opens_the_form_that_is_named_exactly(page, site, path):
    visit(page, site, path)
    page.get_by_role("searchbox").fill("LOCK add mem32,imm8")
    page.keyboard.press("Enter")
    expect(page.locator("h1.form")).to_have_text(LOCK)
    expect(page.locator("section", has_text="Other forms of add").locator("a")).to_have_text([ADD])


def test_filters_narrow_the_table(page, site):
    visit(page, site, "table.html")
    page.get_by_label("With operand").select_option("mem")
    expect_forms(page, LOCK, VADD)
    page.get_by_label("Without").select_option("zmm")
    expect_forms(page, LOCK)
    page.get_by_label("Extension").select_option("sse2")
    expect(page.get_by_text("No form matches.")).to_be_visible()


def test_differences_have_arrows_and_doubtful_figures_have_none(page, site):
    visit(page, site, "table.html")
    choose_only(page, "icelake", "zen3", "qemu")
    expect(cells(page, IMUL)).to_have_text(["3.00", "1.00", "4.00 – 5.00▲4.00 vs 3.00", "1.00"])
    expect(cells(page, LOCK)).to_have_text(["6.00", "18.0", "≤8.00", "▼8.00"])
    expect(cells(page, POR)).to_have_text(["1.00", "0.25", "7.00?", "0.25"])
    expect(cells(page, VADD)).to_have_text(["4.00", "1.00", "skipped"])
    expect(cells(page, ADD).and_(page.locator(".emulated"))).to_have_text(["40.0", "9.00"])
    page.get_by_label("Only those that differ").check()
    expect_forms(page, LOCK, IMUL)


def test_worst_first_can_be_chosen_again_and_for_one_direction(page, site):
    visit(page, site, "table.html")
    choose_only(page, "icelake", "zen3")
    page.get_by_role("button", name="Form").click()
    page.get_by_role("button", name="Worst").click()
    expect(page.locator("td.largest .pill")).to_have_text(["▼ 2.25×", "▲ 1.33×"])
    expect_forms(page, LOCK, IMUL, ADD, OR, POR, VADD)
    page.get_by_label("Keep").select_option("slower")
    expect_forms(page, IMUL)
    page.get_by_label("Keep").select_option("faster")
    expect_forms(page, LOCK)


def test_a_ratio_to_next_to_nothing_is_not_the_worst(page, build):
    ours = Run(host=host(), forms=(form(ADD, 0.01, 1), form(IMUL, 3, 1)))
    theirs = Run(host=host("zen4"), forms=(form(ADD, 1, 1), form(IMUL, 30, 1)))
    visit(page, build([ours, theirs]), "table.html#sort=-difference")
    expect(page.locator("td.largest .pill")).to_have_text(["▲ 10×", "▲ +0.99 cycles"])


def test_a_figure_is_written_the_same_way_on_every_page(page, build):
    def night(day):
        result = replace(form(ADD, 1, 1), throughput=(Throughput(cycles=1 + day // 2, breaker=True),))
        return Run(host=host(), forms=(result,), created=date(day))

    built = build(map(night, range(4)))
    for path in ("table.html", "regressions.html", f"form.html#form={ADD}"):
        visit(page, built, path)
        assert set(page.locator(".figure", has_text="2.0").all_text_contents()) == {"≤2.00"}


def test_the_url_holds_the_whole_view(page, site):
    visit(page, site, "table.html")
    choose_only(page, "icelake", "zen3")
    page.get_by_label("Compare with").select_option(label="zen3")
    page.get_by_role("searchbox").fill("l")
    page.get_by_label("Extension").select_option("base")
    page.get_by_label("Only those that differ").check()
    page.get_by_label("Ports and µops").check()
    page.get_by_role("button", name="Throughput").first.click()
    for _ in range(2):
        expect_forms(page, IMUL, LOCK)
        expect(cells(page, LOCK)).to_have_text(["6.00", "▲18.0", "≤8.00", "8.00"])
        expect(page.locator("td.ports").first).to_have_text("1*a/b")
        expect(page.get_by_role("searchbox")).to_have_value("l")
        expect(page.get_by_label("Extension")).to_have_value("base")
        page.reload()


def test_the_keyboard_sorts_and_keeps_its_place(page, site):
    visit(page, site, "table.html")
    page.get_by_role("button", name="Latency").first.focus()
    page.keyboard.press("Enter")
    expect_forms(page, ADD, POR, IMUL, VADD, LOCK, OR)
    page.keyboard.press("Enter")
    expect_forms(page, LOCK, VADD, IMUL, ADD, POR, OR)


def test_the_table_does_not_load_the_plotting_library(page, site):
    visit(page, site, "table.html")
    assert page.evaluate("typeof Plotly") == "undefined"


def test_one_run_alone_gives_a_table_that_scrolls_to_its_last_form(page, build):
    alone = build([sweep(0, forms=140)])
    for path, text in [
        ("index.html", "140"),
        ("regressions.html", "No figure has a history"),
        ("models.html", "opbench check"),
    ]:
        visit(page, alone, path)
        expect(page.locator("main")).to_contain_text(text)
    visit(page, alone, "table.html")
    scroll_on = """() => {
        document.querySelector(".grid").scrollTop = 1e6;
        return document.querySelectorAll("tbody tr").length === 140;
    }"""
    page.wait_for_function(scroll_on)
    page.get_by_role("link", name="xor reg64, reg64").click()
    expect(page.locator(".matrix tbody td")).to_have_count(4)
    page.go_back()
    expect(page.get_by_role("link", name="xor reg64, reg64")).to_be_in_viewport()


def test_a_narrowed_sweep_leaves_the_other_forms_in_the_table(page, build):
    narrowed = Run(host=host(), forms=(form(ADD, 2, 0.5),), created=date(1))
    visit(page, build([zen3(0), narrowed]), "table.html")
    expect(cells(page, ADD)).to_have_text(["2.00", "0.50"])
    expect(cells(page, OR)).to_have_text(["1.00", "0.25"])


def test_each_isa_has_its_own_table(page, build):
    arm = Run(host=host("n1", target="aarch64"), forms=(form(ADD, 2, 0.5),), created=date(0))
    visit(page, build([zen3(0), arm]), "table.html")
    expect(cells(page, ADD)).to_have_text(["2.00", "0.50"])
    page.get_by_label("ISA").select_option("x86-64")
    expect(cells(page, ADD)).to_have_text(["1.00", "0.25"])
    page.get_by_role("link", name=ADD).click()
    expect(page.locator(".matrix tbody td")).to_have_text(["1.00"])


def test_an_imported_range_is_compared_with_the_matching_pairs(page, build):
    ends = [
        Latency(source="any", destination="any", variant=end, cycles=cycles)
        for end, cycles in (("lowest", 3), ("highest", 7))
    ]
    table = Run(host=host(), origin=Origin.REFERENCE, forms=(replace(form(IMUL, 0, 1), latency=tuple(ends)),))
    visit(page, build([zen3(0), table]), "table.html")
    expect(cells(page, IMUL)).to_have_text(["3.00 – 5.00", "1.00", "3.00 – 7.00▲7.00 vs 5.00", "1.00"])
