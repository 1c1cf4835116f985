import lzma

import pytest

from opbench.targets.llvm import table
from opbench.targets.llvm.table import EARLY_CLOBBER, OperandRow, Table, TableError, TraitsRow
from opbench.targets.llvm.target import LlvmTarget


def target_with(operands, constraints):
    """A target of one instruction, FROB."""
    traits = TraitsRow("base", [], False, 0, None, None, 0, False, False)
    rows = [OperandRow(name, "immediate") for name in operands]
    pool = [list(range(3, 3 + len(rows))), constraints, traits, *rows]
    forms = [["frob", "frob", "FROB", "frob", 0, 1, 2]]
    return LlvmTarget("toy", Table("0", [{"triple": "toy"}], [], forms, {}, pool))


def test_a_tie_and_an_early_clobber_are_read():
    form = target_with(["op1", "op2"], [["op1", EARLY_CLOBBER], ["op2", "op1"]]).form("frob")
    assert [(o.tied_to, o.early_clobber) for o in form.operands] == [(None, True), ("op1", False)]


@pytest.mark.parametrize(
    ("operands", "constraints", "fault"),
    [
        (["op1", "op1"], [], "two operands are named op1"),
        (["op1", "op2"], [["op2", "op9"]], "op2 is tied to op9, which is not an earlier operand"),
        (["op1", "op2"], [["op1", "op1"]], "op1 is tied to op1, which is not an earlier operand"),
        (["op1"], [["op7", "op1"]], "a constraint is on op7, which is not an operand"),
        (["op1", "op2"], [["op2", "op1"], ["op2", EARLY_CLOBBER]], "op2 has two constraints"),
    ],
)
def test_a_row_that_contradicts_itself_is_refused_by_name(operands, constraints, fault):
    with pytest.raises(TableError, match=f"FROB is wrong: {fault}"):
        target_with(operands, constraints).form("frob")


@pytest.mark.parametrize("content", [None, b"", b"not xz", lzma.compress(b'{"llvm": ')])
def test_a_damaged_table_is_named(tmp_path, content):
    path = tmp_path / "toy.json.xz"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(TableError, match=r"toy\.json\.xz.*reinstall"):
        table.read_json(path)


def test_the_tables_total_under_5_mb_with_their_licence():
    assert sum(path.stat().st_size for path in table.FOLDER.iterdir()) < 5_000_000
    assert "Apache License v2.0 with LLVM Exceptions" in (table.FOLDER / "LICENSE.txt").read_text()
