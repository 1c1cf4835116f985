import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from opbench.results.analysis.comparison import compare
from opbench.results.records.run import Throughput
from opbench.results.reports.comparison_report import to_json, to_markdown, to_text
from support.runs import HOST, form, latency, run, written

IMUL = "imul reg64, reg64"
SLOWED = compare(
    run(form(IMUL, latency(3.0, spread=0.01, also=(3.5, 3.501)))),
    run(form(IMUL, latency(4.0, spread=0.02)), settings={"alignment": "yes", "set op2": "rcx"}),
)
COMMAND = "opbench measure 'imul reg64, reg64' --set=op2=rcx --alignment"


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_a_difference_shows_its_spreads_its_other_speeds_and_its_command():
    printed = lines(to_text(SLOWED))
    assert (
        printed[printed.index(f"$ {COMMAND}") + 1]
        == "latency op2 -> op1: 3.00 ±0.01 (also 3.50) -> 4.00 ±0.02"
    )
    row = f"| 3.00 ±0.01 (also 3.50) | 4.00 ±0.02 | 1.33× slower | {IMUL} | latency op2 -> op1 |"
    assert f"{row} ` {COMMAND} ` |" in to_markdown(SLOWED)
    (found,) = to_json(SLOWED)["differences"]
    keys = "before_spread", "after_spread", "before_also", "after_also", "measure_command"
    assert [found[key] for key in keys] == [0.01, 0.02, [3.5, 3.501], [], COMMAND]


def test_trapped_forms_are_marked_and_listed_apart():
    before = run(form("sldt", latency(9.0), Throughput(cycles=4.0)), form(IMUL, latency(3.0)))
    trapped = form("sldt", latency(900.0), Throughput(cycles=2400.0, trapped=True))
    comparison = compare(before, run(trapped, form(IMUL, latency(4.0))))
    marks = [(one["form"], one["trapped"]) for one in to_json(comparison)["differences"]]
    assert marks == [(IMUL, False), ("sldt", True), ("sldt", True)]
    for report in to_text(comparison), to_markdown(comparison):
        slower, apart = report.split("Trapped by a hypervisor or the kernel: 2 figures")
        assert "Slower: 1 figure" in slower and "sldt" not in slower and "sldt" in apart


def test_two_cpus_get_a_summary_by_extension_and_no_regression(opbench, tmp_path):
    def cpu(core, add, vector):
        forms = [form(IMUL, latency(add), Throughput(cycles=1.0), extension="base")]
        forms += [
            form(f"v{n}", latency(x), Throughput(cycles=0.5), extension="avx") for n, x in enumerate(vector)
        ]
        return written(tmp_path / core, run(*forms, host=replace(HOST, core=core)))

    done = opbench("compare", cpu("zen3", 3.0, [4.0, 4.0]), cpu("zen5", 6.0, [4.0, 1.0]))
    printed = lines(done.stdout)
    assert printed[3] == "AFTER against BEFORE, by extension"
    assert printed[9:12] == ["all 1 4 1 0.79× 1.00×", "avx 0 3 1 0.50× 1.00×", "base 1 1 0 2.00× 1.00×"]
    assert (printed[-1], done.returncode) == ("AFTER is slower in places: judged 6 of 6 figures (100%).", 1)
    assert "Regression" not in done.stdout and "by extension" not in to_text(SLOWED)


def test_markdown_keeps_names_as_text():
    name = "a|b <img src=x> *c*\n# d"
    comparison = compare(run(form(name, latency(1.0)), label="[x](y)"), run(form(name, latency(2.0))))
    text = to_markdown(comparison)
    assert r"| 2.00× slower | a\|b &lt;img src=x> \*c\*\\n# d | latency op2 -> op1 |" in text
    assert r"- before: \[x\](y)" in text


@pytest.mark.parametrize("name", ["a` <b>x</b> `", "a``|<b>x</b>", "a\\|`<b>"])
def test_no_name_breaks_out_of_its_command(name):
    text = to_markdown(compare(run(form(name, latency(1.0))), run(form(name, latency(2.0)))))
    page = MarkdownIt("commonmark").enable("table").render(text)
    assert "<b>" not in page and page.count("<td") == 6


@pytest.mark.parametrize(
    "label", ["@name", "org/repo#1", "GH-12", "https://a.example", "www.a.example", ":tada:"]
)
def test_a_label_mentions_and_links_nothing(label):
    page = MarkdownIt().render(to_markdown(compare(run(label=label), run())))
    assert label not in page and label in page.replace("\u200b", "")


def test_markdown_of_two_unlike_cpus_fits_a_pull_request_comment():
    names = [f"{{evex}} vfnmsub231ps zmm{{k}}{{z}}, zmm, mem32{{1to16}} {n}" for n in range(3000)]
    before = run(*(form(name, latency(2.0 ** (n % 11), also=(0.3, 0.7))) for n, name in enumerate(names)))
    after = run(*(form(name, latency(2.0 ** (n % 13), also=(0.3, 0.7))) for n, name in enumerate(names)))
    text = to_markdown(compare(before, after))
    assert "more; --all lists them" in text and "### Faster" in text
    assert len(text) < 65_536
