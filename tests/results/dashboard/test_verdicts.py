"""What a built site says of histories that a gate must not pass."""

import re

import pytest
from playwright.sync_api import expect

from support.browser import visit
from support.gate_cases import AES, CASES, NAMES, REGRESSED, good, night, noisy, timed
from support.runs import written

OTHER = NAMES[1]


def form_page(name):
    return f"form.html#form={name}"


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_site_gives_the_verdict_and_its_cause(page, build, case):
    site = build(case.runs, "--host-names")
    visit(page, site, "index.html")
    pill = page.locator(".cpu .verdict .pill").first
    expect(pill).to_have_text("? Cannot tell" if case.verdict == "inconclusive" else "▲ 1 form regressed")
    expect(
        page.locator(".doubts > li" if case.verdict == "inconclusive" else ".events > li").first
    ).to_be_visible()
    pill.click()
    expect(page.locator("h1")).to_have_text("Regressions")
    text = page.locator("main").inner_text()
    assert [words for words in case.says if words not in text] == []
    expect(page.locator("h2", has_text="No regressions")).to_have_count(0)
    if case.verdict == "regression":
        visit(page, site, form_page(AES))
        expect(page.locator("section", has_text="History").last).to_contain_text(re.compile("step|failure"))
        page.wait_for_selector(".plot .point")


def test_a_run_that_is_named_again_makes_no_history(page, opbench, tmp_path):
    opbench("dashboard", "-o", tmp_path / "site", *[written(tmp_path / "a.json", night(0))] * 4)
    visit(page, tmp_path / "site", "index.html")
    expect(page.locator(".doubts")).to_contain_text("A run that is named again counts once.")


def test_a_tick_says_what_it_rests_on_and_what_was_accepted(page, opbench, tmp_path):
    files = [written(tmp_path / f"{day}.json", one) for day, one in enumerate(REGRESSED)]
    opbench("dashboard", "-o", tmp_path / "site", *files, "--since", files[-1])
    for path in ("index.html", "regressions.html"):
        visit(page, tmp_path / "site", path)
        expect(page.locator("main")).to_contain_text("✓ No regressions")
        expect(page.locator(".verdict")).to_contain_text("judged 200 of 200 figures (100%) in 5 runs")
        expect(page.locator(".accepted")).to_contain_text(re.compile(r"up to run 4\.json.*1 regressed form"))


def test_each_figure_is_the_newest_good_one_and_has_its_own_date(page, build):
    site = build([*good(2), noisy(2), night(3, timed(OTHER, 3), names=[], narrowed=True)])
    visit(page, site, "index.html")
    expect(page.locator(".cpu dl")).to_contain_text("From that run4 figuresOlder196 figures, of 2025-03-02")
    visit(page, site, "table.html")
    for name, figures, day in ((AES, ["3.00", "1.00"], "03-02"), (OTHER, ["9.00", "3.00"], "03-04")):
        cells = page.locator("tbody tr", has_text=name).locator("td.number")
        expect(cells).to_have_text(figures)
        expect(cells.first).to_have_attribute("title", re.compile(day))
    visit(page, site, form_page(AES))
    expect(page.locator("main .notice li")).to_contain_text("2025-03-02")


def test_the_overview_shows_every_change_of_host_and_links_to_each_regression(page, build):
    def run(day):
        fields = ("microcode", "kernel", "opbench", "hypervisor", "smt") * (day >= 3)
        slower = timed(AES, 1 + (day >= 3)), timed(OTHER, 1 + 2 * (day >= 6))
        return night(day, *slower, **dict.fromkeys(fields, "new"))

    site = build(map(run, range(8)))
    for at, name in enumerate((OTHER, AES)):
        visit(page, site, "index.html")
        expect(page.locator(".events .chips li")).to_have_count(5)
        page.locator(".events a.strong").nth(at).click()
        expect(page.locator(".event a.form")).to_have_text([name] * 4)
