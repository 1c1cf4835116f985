"""The Models page, in Chromium."""

from dataclasses import replace

import pytest
from msgspec.structs import replace as replace_field
from playwright.sync_api import expect

from opbench.results.analysis.predictions import PATCHED, Prediction, SchedClass, Source, model_run
from opbench.results.records.run import Throughput
from support.browser import visit
from support.runs import form, latency, run

RIGHT = Prediction(latency=1, throughput=0.25, uops=1)


def with_model(stable, unstable):
    forms = [
        form(f"op{number}", latency(1.0, stable=is_stable), Throughput(cycles=0.25, stable=is_stable))
        for number, is_stable in enumerate([True] * stable + [False] * unstable)
    ]
    measured = run(*forms)
    return [measured, model_run(measured, {one.form: RIGHT for one in forms}, "19.1.7", "znver3")]


def test_a_sliver_gives_no_share(page, build):
    page.goto((build(with_model(stable=1, unstable=9)) / "models.html").as_uri())
    expect(page.locator(".coverage")).to_have_text(
        "Compared 2 of 20 figures (10.0%). Not compared: 18 unstable."
    )
    expect(page.locator("main .notice")).to_contain_text("Cannot tell how well the model agrees")
    expect(page.locator(".tile, .meter")).to_have_count(0)
    expect(page.locator("main")).to_contain_text("No disagreement among the 2 figures that could be compared")


def test_nothing_agrees_where_nothing_could_be_compared(page, build):
    page.goto((build(with_model(stable=0, unstable=3)) / "models.html").as_uri())
    expect(page.locator("section", has_text="Worst forms").locator("p")).to_have_text(
        "No figure could be compared."
    )
    expect(page.locator(".tile, .meter")).to_have_count(0)


def test_a_patched_model_stands_beside_its_original_with_the_real_classes(page, build):
    measured, _ = with_model(stable=4, unstable=0)
    named = replace(RIGHT, sched_class=SchedClass("WriteALU", (Source("WriteALU", "X86/Zn3.td", 528),)))
    wrong = replace(named, latency=2)
    original, patched = (
        model_run(measured, {one.form: prediction for one in measured.forms}, "19.1.7", "znver3", edition)
        for prediction, edition in ((wrong, "source"), (named, f"source{PATCHED}abc123"))
    )
    page.goto((build([measured, original, patched]) / "models.html").as_uri())
    expect(page.locator(".tile").first).to_contain_text("100.0%of 4 latencies0.0% before the patch")
    cells = page.locator(".classes tbody td")
    expect(cells).to_have_text(["WriteALU (Zn3.td:528)", "8", "4", "0", "List"])
    page.get_by_role("button", name="List").click()
    page.reload()
    expect(page.locator("section", has_text="By scheduling class").locator("a")).to_have_count(8)
    versions = page.locator("section", has_text="From one LLVM version").locator("tbody tr")
    expect(versions.last.locator("td")).to_contain_text(["patch abc123", "100.0%", "8", "4", "0"])


@pytest.fixture(scope="module")
def varied(build):
    """Two versions of a model, with every latency right and every throughput wrong but one."""
    rates = {"add": 0.5, "pause": 96.5, "popf": 13.0, "enter": 20.0, **{f"op{n}": 4.0 for n in range(30)}}
    forms = [form(name, latency(1.0), Throughput(cycles=cycles)) for name, cycles in rates.items()]
    forms += [
        form("sldt", Throughput(cycles=2400.0, trapped=True)),
        form("nop", Throughput(cycles=1, stable=False)),
    ]
    measured = run(*forms)
    answers = {one.form: RIGHT for one in forms} | {"enter": replace(RIGHT, latency=100)}
    older = model_run(measured, answers | {"popf": replace(RIGHT, latency=2)}, "14.0.6", "znver3")
    return build([measured, older, model_run(measured, answers, "19.1.7", "znver3")])


def test_the_worst_forms_are_in_the_order_of_their_errors_with_the_oddities_apart(page, varied):
    visit(page, varied, "models.html")
    worst = page.locator("section", has_text="Worst forms")
    assert worst.locator("a").all_text_contents()[:3] == ["pause", "popf", "op0"]
    expect(worst.locator(".pill").first).to_have_text("▼ 386× low")
    expect(worst.locator(".oddities h3")).to_have_text(["Trapped: 1 form", "Not modelled: 1 form"])
    expect(worst.locator(".oddities a")).to_have_text(["sldt", "enter"])


def test_the_figures_filter_reaches_the_versions_and_the_coverage(page, varied):
    visit(page, varied, "models.html")
    newest = page.locator("section", has_text="From one LLVM version").locator("tbody tr").last.locator("td")
    page.get_by_label("Figures").select_option("latency")
    expect(page.locator(".coverage")).to_have_text("Compared 34 of 34 figures (100.0%).")
    expect(newest).to_have_text(["LLVM 19.1.7 znver3", "97.0%", "34", "1", "0"])
    page.get_by_label("Figures").select_option("throughput")
    expect(page.locator(".coverage")).to_contain_text("Compared 35 of 36 figures (97.2%)")
    expect(newest).to_have_text(["LLVM 19.1.7 znver3", "0.0%", "35", "0", "0"])


def test_back_after_a_click_in_the_plot_finds_the_list_as_it_was(page, varied):
    visit(page, varied, "models.html#show=throughput")
    page.wait_for_selector(".plot .point")
    points = page.locator(".plot .scatterlayer .point").all()
    largest = max(points, key=lambda point: point.bounding_box()["width"])
    largest.scroll_into_view_if_needed()
    largest.click(force=True)
    picked = page.locator("section", has_text="Predicted against measured")
    picked.get_by_role("button", name="Show more").click()
    picked.get_by_role("link", name="op29").click()
    page.wait_for_selector("h1.form")
    page.go_back()
    expect(picked.locator("a")).to_have_count(30)
    expect(picked.get_by_role("link", name="op29")).to_be_in_viewport()


def test_a_phone_names_each_wrong_figure(page, varied):
    page.set_viewport_size({"width": 360, "height": 740})
    visit(page, varied, "models.html")
    assert page.locator(".predictions tbody td").first.inner_text().split() == ["pause", "throughput"]
    assert not any(page.eval_on_selector_all(".scroll", "all => all.map(x => x.scrollWidth - x.clientWidth)"))


def test_a_stopped_sweep_gives_no_share_on_any_page(page, build):
    measured, model = with_model(stable=4, unstable=0)
    site = build([replace_field(measured, partial=True), model])
    visit(page, site, "models.html")
    expect(page.locator("main .notice")).to_contain_text("the sweep was stopped")
    expect(page.locator(".tile, .meter")).to_have_count(0)
    visit(page, site, "index.html")
    expect(page.locator(".cpu .badge.warning")).to_have_text("partial")
    expect(page.locator(".cpu .verdict")).to_contain_text(["Cannot tell", "Cannot tell how far it agrees"])
