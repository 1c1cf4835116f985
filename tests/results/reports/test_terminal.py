import io
import sys

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from opbench.results.reports.terminal import Style, Styled, listing, paragraph, table

WORDS = st.text("ab1,[]/:漢", min_size=1, max_size=100)
CELLS = {
    "r": st.floats(0, 1e6).map("{:.2f}".format),
    "l": WORDS,
    "w": st.lists(WORDS, max_size=6).map(" ".join),
}


@st.composite
def tables(draw):
    align = "l" + draw(st.text("lrw", max_size=9))
    return align, draw(st.lists(st.tuples(*(CELLS[kind] for kind in align)), min_size=1, max_size=3))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(tables())
def test_any_table_fits_and_loses_nothing(drawn):
    align, rows = drawn
    text = table(rows, ["H"] * len(align), align, indent=2)
    assert max(map(cell_len, text.splitlines())) <= 80
    cells = "".join(cell for row in rows for cell in row)
    assert all(text.count(character) >= cells.count(character) for character in set(cells) - {" "})
    figures = {cell for row in rows for cell, kind in zip(row, align, strict=True) if kind == "r"}
    assert figures <= set(text.split())


def test_prose_wraps_before_a_name_does():
    name = "vpternlogq zmm{k}{z}, zmm, mem64{1to8}, imm8"
    assert table([[name, "1.00", "it ran at two speeds, " * 2]], ["form", "cycles", "note"], "lrw").split(
        "\n"
    )[2:] == [f"{name}    1.00  it ran at two speeds, it", " " * 54 + "ran at two speeds,"]


def test_a_users_text_is_neither_markup_nor_a_terminal_code():
    text = "[bold]a[/bold] :smile: \x1b[2J\n"
    shown = r"[bold]a[/bold] :smile: \x1b[2J\n"
    assert table([[text]], [text], "l").split("\n")[::2] == [shown, shown]
    assert paragraph(text) == listing([text]) == shown


def test_a_pipe_gets_no_colour_even_if_a_variable_asks_for_another_width(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    assert table([[Styled("a " * 20 + "b", Style.BAD)]], ["h"], "w").split("\n")[2] == "a " * 20 + "b"


def test_a_command_in_a_paragraph_stays_on_one_line():
    text = paragraph("word " * 14 + "`opbench sweep --resume` goes on.", "- ")
    assert text.split("\n")[1] == "  `opbench sweep --resume` goes on."


def test_columns_stay_aligned_where_a_sign_must_be_spelled_out(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "latin-1"))
    assert table([["≤1.00", "µ"], ["1.00", "漢"]], ["a", "b"], "rl").split("\n")[1:] == [
        "--------------",
        "<=1.00  µ",
        r"  1.00  \u6f22",
    ]
