"""The site's search takes every way to name an instruction, and reads it as the commands do."""

import random

import pytest
from playwright.sync_api import expect

from opbench.results.records.run import FormResult, Run
from opbench.targets.naming import ListedNames
from support.browser import visit
from support.histories import host
from support.spellings import FMA, FORMS, IMUL, MISSES, PARTS, SHIFT, WHOLE, sweep

ARM = "fmla v.4s, v.4s, v.s[imm]"
_TYPE_EACH = """texts => texts.map((text) => {
    const input = document.querySelector("input[type=search]");
    input.value = text;
    input.dispatchEvent(new Event("input"));
    return [...document.querySelectorAll(".grid tbody th")].map((cell) => cell.textContent);
})"""
_FIND_EACH = """async (texts) => {
    const forms = (await load("forms")).filter((form) => form.target === "x86-64");
    const names = new Names(forms, (await load("notations"))["x86-64"]);
    return texts.map((text) => names.find(text).map((form) => form.name).sort());
}"""


@pytest.fixture(scope="module")
def site(build):
    return build([sweep(), Run(host=host("n1", target="aarch64"), forms=(FormResult(form=ARM),))])


def test_what_a_text_names_comes_first(page, site):
    visit(page, site, "table.html#isa=x86-64")
    cases = WHOLE | PARTS | {"sal _mm256_fmadd_ps": [SHIFT, "shl reg64, cl", *FMA]}
    shown = dict(zip(cases, page.evaluate(_TYPE_EACH, list(cases)), strict=True))
    first = {text: sorted(shown[text][: len(forms)]) for text, forms in cases.items()}
    assert first == {text: sorted(forms) for text, forms in cases.items()}
    assert shown["imulq %rbx, %rax"] == [IMUL]


def test_the_site_and_the_commands_agree_on_any_text(page, site):
    chance, texts = random.Random(0), list(WHOLE | PARTS)
    for text in chance.choices(texts, k=600):
        other, at = chance.choice(texts), chance.randrange(len(text))
        texts.append(text[:at] + chance.choice(["", "*", " ", other[at:], text[at + 1 :]]))
    names = ListedNames("x86-64", {form.form: form.llvm_opcode for form in sweep().forms})
    visit(page, site, "table.html")
    found = dict(zip(texts, page.evaluate(_FIND_EACH, texts), strict=True))
    assert found == {text: sorted(names.find(text)) for text in texts}
    assert {name for some in found.values() for name in some} == set(FORMS)


@pytest.mark.parametrize(
    ("path", "text", "form"),
    [("table.html#isa=x86-64", "imul r64, r64", IMUL), ("index.html", "fmla v0.4s, v1.4s, v2.s[1]", ARM)],
)
def test_enter_opens_the_one_form_that_is_named(page, site, path, text, form):
    visit(page, site, path)
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator("h1.form")).to_have_text(form)


def test_the_overview_searches_the_isa_that_has_the_name(page, site):
    visit(page, site, "index.html")
    page.get_by_role("searchbox").fill("_mm256_fmadd_ps")
    page.keyboard.press("Enter")
    expect(page.locator(".grid tbody th")).to_have_text(FMA)


def test_a_table_that_was_empty_is_drawn_when_its_visit_goes_on_with_another_search(page, site):
    visit(page, site, "table.html#isa=x86-64&q=nosuchthing")
    expect(page.locator("main")).not_to_have_attribute("aria-busy", "true")
    page.evaluate("history.replaceState(history.state, '', '#isa=x86-64&q=_mm256_fmadd_ps')")
    page.reload()
    expect(page.locator(".grid tbody th")).to_have_text(FMA)


def test_a_miss_links_to_the_nearest_names(page, site):
    visit(page, site, "table.html#isa=x86-64")
    for text, nearest in MISSES.items():
        page.get_by_role("searchbox").fill(text)
        expect(page.locator(".nothing a").first).to_have_text(nearest)
    page.locator(".nothing a").first.click()
    expect(page.locator(".grid tbody th")).to_have_text(FMA)
