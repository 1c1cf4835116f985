import csv
import io
import re

import pytest
from msgspec.structs import replace

from opbench.results.formats import csv_table
from opbench.results.formats.detect import read_any
from opbench.results.records.run import Gap, Origin, PortUse, Throughput
from opbench.results.store.store import Store
from opbench.targets.errors import InputError
from support.runs import HOST, form, full_run, latency, run


def without_snippets(a_run):
    first = a_run.forms[0]
    bare = replace(first, latency=tuple(replace(figure, snippet=None) for figure in first.latency))
    return replace(a_run, forms=(bare, *a_run.forms[1:]))


def resaved(text, separator, change=lambda cell: cell, quoting=csv.QUOTE_MINIMAL):
    output = io.StringIO()
    rows = csv.reader(io.StringIO(text))
    csv.writer(output, delimiter=separator, quoting=quoting).writerows(map(change, row) for row in rows)
    return output.getvalue()


def german(cell):
    if re.fullmatch(r"\d+\.\d+", cell):
        return f"{float(cell):,g}".translate(str.maketrans(".,", ",."))
    return cell


ORIGINAL = without_snippets(full_run(id="bcdfghjk"))
TEXT = csv_table.write(ORIGINAL)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        resaved(TEXT, ";", german).encode("utf-8-sig"),
        resaved(TEXT, ",", german).encode(),
        resaved(TEXT, "\t").encode("utf-16"),
        resaved(TEXT, ",", quoting=csv.QUOTE_ALL).encode(),
        ("sep=;\nZen 3, March;;\n;;\n" + resaved(TEXT, ";", german) + ";;;\n").encode("cp1252"),
        TEXT.replace("2900.5", '"2,900.50"').replace("llvm_opcode", "LLVM opcode").encode(),
    ],
    ids=["plain", "semicolons", "decimal commas", "unicode text", "quoted", "title rows", "thousands"],
)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    assert read_any(str(tmp_path / "a.csv")).run == ORIGINAL


@pytest.mark.parametrize("text", ["=1+1", "+x", "-x", "@SUM(A1)", "'=x", "'quoted'", 'a,"b"\nc'])
def test_text_stays_text_and_comes_back(text):
    original = run(form(text, latency(1.0, note=text)), label=text)
    written = csv_table.write(original)
    assert not [cell for row in csv.reader(io.StringIO(written)) for cell in row if re.match("[=+@-]", cell)]
    assert csv_table.read(written, "f") == original


def test_a_label_that_a_spreadsheet_took_for_a_number_comes_back():
    text = resaved(csv_table.write(full_run(label="6.10")), ";", german)
    assert ";6,1;" in text
    assert csv_table.read(text, "f").label == "6.10"


def test_ports_are_in_the_file():
    rows = list(csv.DictReader(io.StringIO(TEXT)))
    assert {row["ports"] for row in rows if row["form"] == "xor reg32, reg32"} == {"1*a/b/c/d"}


def test_a_file_cut_anywhere_is_refused():
    for length in range(TEXT.index("\n") + 1, len(TEXT) - 2, 7):
        with pytest.raises(InputError, match=r"^f: "):
            csv_table.read(TEXT[:length], "f")


def test_a_file_cut_between_rows_says_how_many_are_missing():
    with pytest.raises(InputError, match="line 4: the file ends after 3 of its 15 rows"):
        csv_table.read("\n".join(TEXT.split("\n")[:4]), "f")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",3.01,", ",03. Jan,", "line 3, column cycles: expected a number such as 0.25, found '03. Jan'"),
        (",3.01,", ",nan,", "line 3, column cycles"),
        (",3.01,", ',"3,01",', "line 3, column cycles"),
        (",3.01,", ",3,01,", "line 3: has 39 cells"),
        (",0.02,yes", ",0.02,maybe", "line 3, column stable"),
        ("latency op1 -> op1", "latency op2 -> op1", "line 3: .* is there twice"),
        (",skipped,", ",lost,", "line 15, column status"),
        (",measured,no,", ",guessed,no,", "line 2, column origin"),
        (",1\n", ",2\n", "has format 2"),
    ],
)
def test_damage_is_reported_with_its_place(old, new, message):
    assert old in TEXT
    with pytest.raises(InputError, match=f"^f: {message}"):
        csv_table.read(TEXT.replace(old, new), "f")


def test_a_number_that_could_be_read_two_ways_is_not_guessed():
    with pytest.raises(InputError, match="line 2, column cycles: '2,900' may hold"):
        csv_table.read('form,figure,cycles,target\ncpuid,throughput,"2,900",x86-64\n', "f")


def edited(text, without=(), first_row=0):
    """The file with some columns deleted, and the rows above `first_row`."""
    rows = list(csv.DictReader(io.StringIO(text)))
    output = io.StringIO()
    writer = csv.DictWriter(output, [x for x in rows[0] if x not in without], extrasaction="ignore")
    writer.writeheader()
    writer.writerows(rows[first_row:])
    return output.getvalue()


NATURE = ("origin", "emulated", "partial")
DOUBTFUL = csv_table.write(full_run(origin=Origin.MODEL, partial=True, host=replace(HOST, emulated=True)))


@pytest.mark.parametrize("edit", [{"first_row": 1}, {"without": ["about"]}, {"without": NATURE}], ids=str)
def test_a_run_stays_what_it_is_when_rows_or_columns_are_deleted(edit):
    read = csv_table.read(edited(DOUBTFUL, **edit), "f")
    assert (read.origin, read.host.emulated, read.partial) == (Origin.MODEL, True, True)
    assert read.created == "2026-03-01T04:05:06+00:00"


def test_an_export_that_has_lost_every_word_of_its_origin_is_refused():
    with pytest.raises(InputError, match=r"line 2: .* Fill in origin, emulated, partial in every row"):
        csv_table.read(edited(DOUBTFUL, NATURE, first_row=1), "f")


def test_a_bare_table_is_not_taken_for_a_sweep():
    assert (
        csv_table.read("form,figure,cycles,target\nnop,throughput,1,x86-64\n", "f").origin is Origin.REFERENCE
    )


def test_an_emptied_cycles_cell_is_a_gap_and_not_an_independent_output():
    imul = csv_table.read(TEXT.replace(",3.01,", ",,"), "f").forms[0]
    assert [figure.cycles for figure in imul.latency] == [3.0, 4.0]
    assert imul.gaps == (Gap("latency op2 -> op1", "its cell in the imported CSV was empty"),)


def test_the_length_of_a_port_use_and_the_quiet_share_come_back():
    original = run(form("div", ports=(PortUse(1, ("a", "b"), 2), PortUse(2, ("c",)))), quiet_share=0.25)
    text = csv_table.write(original)
    assert "1*a/b (2 cycles) + 2*c" in text
    assert csv_table.read(text, "f") == original


def test_a_trapped_figure_stays_marked_in_csv_and_in_the_store():
    trapped = run(form("sldt reg32", Throughput(cycles=900.0, trapped=True)))
    with Store() as store:
        assert store.load(store.save(csv_table.read(csv_table.write(trapped), "f"))).forms == trapped.forms
