"""Drives built sites in a browser."""

import os
import re
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from opbench.results.analysis.predictions import Prediction, model_run
from opbench.results.records.run import (
    Example,
    FormResult,
    Gap,
    Latency,
    LatencyKind,
    Origin,
    PortUse,
    Run,
    Status,
    Throughput,
)
from support.browser import visit
from support.histories import date, form_names, host, sweep

ADD, IMUL, LOCK, POR, OR = (
    "add reg64, reg64",
    "imul reg64, reg64",
    "lock add mem32, imm8",
    "por xmm, xmm",
    "or reg8, imm8",
)
VADD = "vaddps zmm{k}{z}, zmm, mem32{1to16}"
PAGES = ["index.html", "table.html", "regressions.html", "models.html", "form.html#form=imul+reg64,+reg64"]


def form(name, latency, throughput, extension="base", **latency_fields):
    return FormResult(
        form=name,
        status=Status.MEASURED,
        extension=extension,
        latency=(Latency(source="op2", destination="op1", cycles=latency, **latency_fields),),
        throughput=(Throughput(cycles=throughput),),
    )


def zen3(day):
    imul = form(IMUL, 3 if day < 3 else 4, 1, snippet="imul rax, rbx\nimul rbx, rax")
    more = (
        Latency(source="op1", destination="flags", cycles=5),
        Latency(source="op1", destination="op1", cycles=2, variant="same register"),
    )
    forms = (
        form(ADD, 1, 0.25),
        replace(imul, latency=imul.latency + more, llvm_opcode="IMUL64rr", ports=(PortUse(1, ("a", "b")),)),
        form(LOCK, 8, 8, kind=LatencyKind.AT_MOST),
        form(OR, 1, 0.25),
        form(POR, 7, 0.25, "sse2", stable=False),
        FormResult(form=VADD, status=Status.SKIPPED, reason="needs avx512f", extension="avx512f"),
    )
    return Run(host=host(microcode="0x10" if day < 3 else "0x11"), forms=forms, created=date(day))


def model(version, add, imul):
    predictions = {
        name: Prediction(latency=latency, throughput=rate, uops=1)
        for name, (latency, rate) in {ADD: add, IMUL: imul}.items()
    }
    return model_run(zen3(5), predictions, version, "znver3")


@pytest.fixture(scope="module")
def site(build):
    icelake = (
        form(ADD, 1, 0.25),
        form(IMUL, 3, 1),
        form(LOCK, 6, 18),
        form(POR, 1, 0.25, "sse2"),
        form(VADD, 4, 1, "avx512f"),
    )
    return build(
        [
            *map(zen3, range(6)),
            Run(host=host("icelake"), forms=icelake, created=date(9)),
            Run(host=host("qemu", emulated=True), forms=(form(ADD, 40, 9),), created=date(9)),
            model("19.1.7", add=(1, 0.25), imul=(5, 3)),
            model("9.0.1", add=(2, 0.5), imul=(5, 1)),
        ]
    )


def expect_forms(page, *names):
    expect(page.locator(".grid tbody th")).to_have_text(list(names))


def cells(page, name):
    return page.locator(".grid tbody tr", has=page.get_by_role("link", name=name, exact=True)).locator(
        "td.number, td.absent"
    )


def choose_only(page, *names):
    for chip in page.locator(".chip").all():
        chip.locator("input").set_checked(chip.inner_text().split()[0] in names)
    expect(page.locator("th.group")).to_have_count(len(names))


def test_the_overview_says_what_regressed_and_when_each_cpu_was_swept(page, site):
    visit(page, site, "index.html")
    expect(page.locator(".events > li")).to_contain_text(
        [re.compile("zen3: 1 form got slower.*microcode 0x10 → 0x11")]
    )
    expect(page.locator(".cpu", has_text="icelake")).to_contain_text("2025-03-10")
    page.get_by_role("searchbox").fill("por")
    page.keyboard.press("Enter")
    expect(page.locator("h1.form")).to_have_text(POR)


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
    expect(page.locator("td.largest .pill")).to_have_text(["▼ −56%", "▲ +33%"])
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


def test_the_regressions_page_names_the_change_and_plots_it(page, site):
    visit(page, site, "regressions.html")
    expect(page.locator(".event .chips")).to_have_text("microcode 0x10 → 0x11")
    expect(page.locator(".event td.number")).to_have_text(["3.00", "4.00", "▲ +33%"])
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
        [IMUL, "throughput", "1.00", "3.00", "▲ 3× high", "IMUL64rr"]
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
    site = build([*map(run, range(4)), predicted])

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
