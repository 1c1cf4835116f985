"""What llvm-tblgen makes of a model is read as LLVM reads it."""

import re
import shutil

import pytest

from opbench.bench.llvm import tblgen
from opbench.bench.llvm.checkout import open_checkout
from opbench.bench.llvm.generated import Tables
from opbench.bench.llvm.source_model import SourceModel
from opbench.targets.errors import OpbenchError


@pytest.fixture(scope="module")
def reordered(toy):
    """The tables, with the six last fields of each class's row in another order."""
    actions = tblgen.INSTRUCTIONS, tblgen.SUBTARGET
    instructions, subtarget = tblgen.generate("llvm-tblgen-19", open_checkout(str(toy), "x86-64"), actions)

    def of(*order):
        row = r"(?<=false,)" + r" *(\d+)," * 5 + r" *(\d+)(?=\})"
        return Tables(instructions, re.sub(row, ",".join(rf" \{n}" for n in order), subtarget), "ToyModel")

    return of


def test_both_orders_of_a_classs_fields_are_read(reordered):
    old, new = reordered(1, 2, 3, 4, 5, 6), reordered(5, 1, 3, 6, 2, 4)
    assert [new.predict(name, ()) for name in new.opcodes] == [old.predict(name, ()) for name in old.opcodes]
    assert (new.predict("MULrm", ()).latency, new.predict("ADDrr", ()).throughput) == (7, 0.5)


def test_an_unknown_order_is_refused(reordered):
    with pytest.raises(OpbenchError, match="cannot find the layout of a scheduling class"):
        reordered(2, 1, 4, 3, 6, 5)


def test_of_two_overrides_the_first_counts(toy, tmp_path):
    model = shutil.copytree(toy, tmp_path / "copy") / "llvm/lib/Target/X86/X86ScheduleToy.td"
    later = "def : InstRW<[ToyWriteCrypt], (instrs ENCrm)>;\n} // SchedModel"
    text = model.read_text().replace("} // SchedModel", later)
    text = text.replace("let CompleteModel", "let FullInstRWOverlapCheck = 0;\n  let CompleteModel")
    first = "def : InstRW<[ToyWriteENCrm], (instrs ENCrm)>;"
    model.write_text(text.replace(first, first.replace("ENCrm)", "ENCrm, ADDrm)")))
    source = SourceModel("llvm-tblgen-19", open_checkout(str(tmp_path / "copy"), "x86-64"), "toy")
    assert source.tables.predict("ENCrm", ()).latency == 6
    assert source.schedule.list_of("ENCrm") == ["ToyWriteENCrm"]
