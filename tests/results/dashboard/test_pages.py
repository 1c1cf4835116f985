"""Drives built sites in a browser."""

import os
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from opbench.results.analysis.predictions import Prediction, model_run
from opbench.results.records.run import (
    Example,
    Gap,
    Latency,
    PortUse,
    Run,
)
from support.browser import visit
from support.histories import date, form_names, host, sweep
from support.site_runs import (
    ADD,
    IMUL,
    LOCK,
    PAGES,
    POR,
    VADD,
    expect_forms,
    form,
)


def test_the_overview_says_what_regressed_and_when_each_cpu_was_swept(page, site):
    visit(page, site, "index.html")
    expect(page.locator(".events > li")).to_contain_text(
        [re.compile("zen3: 1 form got slower.*microcode 0x10 → 0x11")]
    )
    expect(page.locator(".cpu", has_text="icelake")).to_contain_text("2025-03-10")
    page.get_by_role("searchbox").fill("por")
    page.keyboard.press("Enter")
    expect(page.locator("h1.form")).to_have_text(POR)


def test_a_link_leads_to_the_forms_page_and_back(page, site):
    visit(page, site, "table.html#q=imul")
    page.get_by_role("link", name=IMUL).click()
    page.get_by_role("radio", name=re.compile("^zen3")).check()
    page.reload()
    plain, special = page.locator(".matrix").first, page.locator(".matrix", has_text="same register")
    expect(plain.locator("th")).to_have_text(["to op1", "to flags", "from op2", "from op1"])
    expect(plain.locator("tbody td")).to_have_text(["4.00", "·", "·", "5.00"])
    expect(special.locator("tbody td")).to_have_text(["2.00"])
    expect(page.locator(".port")).to_have_text(["a", "b"])
    expect(page.get_by_text("opbench measure 'imul reg64, reg64'")).to_be_visible()
    page.locator("summary", has_text="latency op2 → op1").click()
    expect(page.get_by_text("imul rbx, rax")).to_be_visible()
    page.wait_for_selector(".plot .point")
    assert page.eval_on_selector(".plot", "plot => plot.data[0].y") == [3, 3, 3, 4, 4, 4]
    page.go_back()
    expect_forms(page, IMUL)


def test_the_chosen_cpu_and_an_opened_snippet_are_kept(page, site):
    visit(page, site, f"form.html#form={ADD}")
    page.get_by_role("radio", name=re.compile("^zen3")).check()
    page.get_by_role("link", name=LOCK).click()
    expect(page.locator("h1")).to_have_text(LOCK)
    expect(page.get_by_role("radio", name=re.compile("^zen3"))).to_be_checked()
    visit(page, site, "index.html")
    page.get_by_role("link", name=IMUL).click()
    page.locator("summary", has_text="latency op2 → op1").click()
    page.wait_for_selector(".plot .point")
    top = page.evaluate("scrollTo(0, 400), scrollY")
    page.reload()
    expect(page.get_by_text("imul rbx, rax")).to_be_visible()
    assert page.evaluate("scrollY") == top == 400


def test_back_keeps_a_list_that_was_opened_further(page, build):
    slowed = {name: 2 for name, _ in form_names(60)}
    visit(
        page,
        build(sweep(day, 60, scale=slowed if day > 1 else None) for day in range(4)),
        "regressions.html",
    )
    links = page.locator(".event a.form")
    at_first = links.count()
    page.locator(".event button.more").first.click()
    opened = links.count()
    links.last.click()
    page.wait_for_selector("h1.form")
    page.go_back()
    expect(links).to_have_count(opened)
    expect(links.last).to_be_in_viewport()
    assert opened > at_first


def test_a_form_with_braces_in_its_name_has_a_page_that_says_why_it_was_skipped(page, site):
    visit(page, site, "table.html")
    page.get_by_role("link", name=VADD).click()
    expect(page.locator("h1")).to_have_text(VADD)
    expect(page.get_by_text("skipped: needs avx512f")).to_be_visible()


def test_a_link_to_what_the_site_lacks_says_so(page, site):
    visit(page, site, "form.html#form=nope")
    expect(page.locator("h1")).to_have_text("No such form")
    visit(page, site, "table.html#cpus=gone")
    expect(page.locator("main .notice")).to_contain_text("The link names gone")


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        (f"form.html#form={ADD}&cpu=gone", "icelake"),
        ("models.html#cpu=gone", "zen3"),
        ("models.html#model=gone", "LLVM 19.1.7 znver3"),
        ("regressions.html#cpu=gone", "every CPU"),
    ],
)
def test_a_stale_link_says_what_it_shows_instead(page, site, path, shown):
    visit(page, site, path)
    notice = f"The link names gone, which is not on this site. This is {shown} instead."
    expect(page.locator("main .notice")).to_have_text(notice)


def test_a_link_to_a_form_that_was_visited_opens_at_its_top(page, site):
    page.set_viewport_size({"width": 900, "height": 400})
    visit(page, site, f"form.html#form={ADD}")
    for name in (LOCK, ADD, LOCK):
        page.get_by_role("link", name=name).click()
        expect(page.locator("h1")).to_have_text(name)
        expect(page.locator("h1")).to_be_in_viewport()
    page.go_back()
    expect(page.get_by_role("link", name=LOCK)).to_be_in_viewport()


def test_the_regressions_page_names_the_change_and_plots_it(page, site):
    visit(page, site, "regressions.html")
    expect(page.locator(".event .chips")).to_have_text("microcode 0x10 → 0x11")
    expect(page.locator(".event td.number")).to_have_text(["3.00", "4.00", "▲ 1.33×"])
    expect(page.locator(".event .point")).to_have_count(6)
    page.get_by_label("Show", exact=True).select_option("faster")
    expect(page.get_by_text("Nothing got faster")).to_be_visible()


def test_the_models_page_follows_agreement_from_version_to_version(page, site):
    visit(page, site, "models.html")
    expect(page.locator(".tile")).to_have_text(["100.0%of 2 latencies", "50.0%of 2 throughputs"])
    versions = page.locator("section", has_text="From one LLVM version").locator("tbody td")
    expect(versions).to_have_text(
        ["LLVM 9.0.1 znver3", "50.0%", "4", "", "", "LLVM 19.1.7 znver3", "75.0%", "4", "2", "1"]
    )
    expect(page.locator(".predictions td")).to_have_text(
        [f"{IMUL}throughput", "throughput", "1.00", "3.00", "▲ 3× high", "IMUL64rr"]
    )
    page.wait_for_selector(".plot .point")
    wrong = page.eval_on_selector(
        ".plot", "plot => plot.data.filter(t => t.name != 'agrees').map(t => [t.x, t.y])"
    )
    assert wrong == [[[1], [3]]]
    page.get_by_role("link", name="LLVM 9.0.1 znver3").click()
    expect(page.locator(".predictions a")).to_have_text([ADD])


@pytest.mark.parametrize("path", PAGES)
def test_no_page_is_wider_than_a_phone(page, site, path):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    visit(page, site, path)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert not any(page.eval_on_selector_all(".scroll", "all => all.map(x => x.scrollWidth - x.clientWidth)"))


def test_a_phone_shows_long_ports_whole_and_one_line_for_figures_that_overlap(page, build):
    pairs = [Latency(source=f"op{n}", destination="op1", cycles=3 + n // 3) for n in range(4)]
    ports = tuple(PortUse(1, (f"p{n}", f"p{n + 1}")) for n in range(6))
    result = replace(
        form(ADD, 1, 1), latency=tuple(pairs), ports=ports, traits=("dependency-breaking idiom",)
    )
    built = build(Run(host=host(), forms=(result,), created=date(day)) for day in range(2))
    page.set_viewport_size({"width": 360, "height": 740})
    visit(page, built, f"form.html#form={ADD}")
    legend = ["latency op0 → op1 and 2 more", "latency op3 → op1", "throughput"]
    expect(page.locator(".legendtext")).to_have_text(legend)
    hidden = page.eval_on_selector_all(".scroll, pre", "all => all.map(x => x.scrollWidth - x.clientWidth)")
    assert set(hidden) == {0}


def test_a_phone_shows_a_long_legend_whole(page, build):
    built = build(
        Run(host=host(), forms=(form(VADD, 3 + day // 2, 1),), created=date(day)) for day in range(4)
    )
    page.set_viewport_size({"width": 360, "height": 740})
    visit(page, built, "regressions.html")
    expect(page.locator(".legendtext")).to_have_text(f"{VADD}: latency op2 → op1")
    plot, legend = (page.locator(part).bounding_box() for part in (".plot", ".legendtext"))
    assert legend["x"] + legend["width"] <= plot["x"] + plot["width"]


def test_the_site_works_from_a_subfolder_of_a_static_host(page, site):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site.parent)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page.goto(f"http://127.0.0.1:{server.server_port}/site/")
            expect(page.locator("[aria-current]")).to_have_text("Overview")
            page.get_by_role("link", name=IMUL).click()
            page.wait_for_selector(".plot .point")
        finally:
            server.shutdown()


def test_data_that_is_loading_or_fails_to_load_says_so(browser, site, tmp_path):
    broken = shutil.copytree(site, tmp_path / "site")
    (broken / "data/column-0.js").unlink()
    with browser.new_context() as context:
        page = context.new_page()
        visit(page, broken, "table.html#cpus=none")
        says_loading = "box => (box.click(), !document.querySelector('.loading').hidden)"
        assert page.locator(".chip input").first.evaluate(says_loading)
        expect(page.get_by_role("alert")).to_contain_text("data/column-0.js could not be loaded")
        expect(page.locator(".loading")).to_be_hidden()
        os.truncate(broken / "data/regressions.js", 120)
        visit(page, broken, "regressions.html")
        expect(page.locator("main")).to_contain_text("data/regressions.js is cut off or damaged")


def test_an_empty_store_says_how_to_add_a_run(page, build):
    empty = build([])
    for path in PAGES:
        visit(page, empty, path)
        expect(page.locator("pre")).to_contain_text("opbench sweep")


def test_text_from_runs_stays_text_on_every_page(page, build):
    text = "</script><b id=made>'\\\"&amp;\u2028é<a href='x'>y</a>$stamp"

    def run(day):
        result = form(text, 3 if day < 2 else 6, 1, text, snippet=text, note=text, variant=text, machine=text)
        result = replace(
            result,
            llvm_opcode=text,
            example=Example(text, "90"),
            traits=(text,),
            gaps=(Gap("latency", text),),
        )
        where = host(text, cpu=text, name=f"{text}{day}", kernel=text)
        return Run(host=where, forms=(result,), label=f"{text}{day}", created=date(day))

    predicted = model_run(run(3), {text: Prediction(latency=1, throughput=1, uops=1)}, text, text)
    site = build([*map(run, range(4)), predicted], "--host-names")

    def expect_only_text():
        if page.locator(".plot").count():
            page.wait_for_selector(".plot .point")
        assert text in page.locator("main").text_content()
        expect(page.locator("#made, .plot a")).to_have_count(0)

    for path in PAGES[:-1]:
        visit(page, site, path)
        expect_only_text()
    page.locator("a.form").first.click()
    page.wait_for_selector("h1.form")
    expect_only_text()
    assert "</script><b id=made>" in page.locator(".legendtext").first.text_content()
