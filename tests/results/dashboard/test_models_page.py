"""The Models page, in Chromium."""

from dataclasses import replace

from playwright.sync_api import expect

from opbench.results.analysis.predictions import PATCHED, Prediction, SchedClass, Source, model_run
from opbench.results.records.run import Throughput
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


def test_the_worst_forms_are_in_the_order_of_their_ratios_with_microcoded_ones_last(page, build):
    rates = {"pause": 77.0, "add": 0.5, "popf": 13.0}
    measured = run(*(form(name, Throughput(cycles=cycles)) for name, cycles in rates.items()))
    model = model_run(measured, dict.fromkeys(rates, RIGHT), "19.1.7", "znver3")
    page.goto((build([measured, model]) / "models.html").as_uri())
    expect(page.locator(".predictions tbody td:first-child")).to_have_text(["popf", "add", "pause"])
