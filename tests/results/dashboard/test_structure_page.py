import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from support.browser import visit
from support.runs import HOST
from support.structures import probed


@pytest.fixture(scope="module")
def probed_site(build):
    other = replace(HOST, cpu="Another", core="other")
    return build([probed(1), probed(2, queue=32), probed(3, queue=32), probed(4, host=other, queue=104)])


def test_cpus_stand_side_by_side_with_their_curves_and_knees(page, probed_site):
    visit(page, probed_site, "structure.html")
    cells = page.locator("tr", has=page.get_by_role("button", name="store queue")).locator("td")
    assert sorted(cells.all_inner_texts()) == ["104 entries", "32 entries"]
    expect(page.locator(".curve .scatterlayer .trace")).to_have_count(2)
    expect(page.locator(".curve .shapelayer path")).to_have_count(2)
    expect(page.get_by_text("<b>registers</b>")).to_have_count(2)


def test_the_heat_map_shows_every_offset_of_a_store(page, probed_site):
    visit(page, probed_site, "structure.html")
    expect(page.locator("td.heat")).to_have_text(["7", "7"])
    page.get_by_label("Store", exact=True).select_option("2")
    expect(page.locator("td.heat.failed")).to_have_text(["14", "14"])


@pytest.mark.parametrize("name", ["index", "regressions"])
def test_a_worse_value_is_among_the_regressions(page, probed_site, name):
    visit(page, probed_site, f"{name}.html")
    expect(page.locator("section", has_text="structure got worse")).to_contain_text("64 entries32 entries")


def test_a_site_with_no_probes_says_how_to_add_them(page, site):
    visit(page, site, "structure.html")
    expect(page.locator("pre")).to_contain_text("opbench probe")
