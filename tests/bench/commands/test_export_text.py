"""No export hands a terminal the codes in a run's text."""

import re

import pytest
from msgspec.structs import replace

from opbench.results.formats import csv_table
from support.commands import called
from support.runs import HOST, full_run, needs_x86_model, written

CODES = "a\x1b]0;title\x07\x9b2J\u202eb"


def marked():
    run = full_run(label=CODES, host=replace(HOST, cpu=CODES, name=CODES))
    first = replace(run.forms[0], latency=(replace(run.forms[0].latency[0], note=CODES),), traits=(CODES,))
    return replace(run, forms=(first, replace(run.forms[-1], form=CODES, reason=CODES)))


@needs_x86_model
@pytest.mark.parametrize("kind", ["json", "csv", "markdown", "pyperf", "osaca", "bencher", "exegesis"])
def test_codes_are_spelt_out(capsys, tmp_path, kind):
    done = called(capsys, "export", written(tmp_path / "a.json", marked()), "--format", kind)
    assert (done.status, re.findall("[\x00-\x08\x0b-\x1f\x80-\x9f\u202e]", done.out)) == (0, [])


def test_the_label_comes_back_from_the_csv():
    assert csv_table.read(csv_table.write(marked()), "f").label == CODES
