"""What `delete --keep` must leave."""

import pytest

from opbench.results.store.store import Store
from support.commands import called
from support.runs import form, run

ONLY = {"settings": {"only": '["add"]'}}


def of(count, **fields):
    return [form(f"form {n}") for n in range(count)], fields


@pytest.mark.parametrize(
    ("runs", "left"),
    [
        ([of(50, label="baseline"), of(1, **ONLY)], [0, 1]),
        ([of(50), of(50), of(1, **ONLY), of(1, **ONLY)], [1, 3]),
        ([of(50), of(60, **ONLY), of(60, partial=True)], [0, 1, 2]),
        ([of(50), of(2), of(1)], [0, 2]),  # As `ports imul` stores them, with no filter among the settings.
        ([of(1, label="kept", **ONLY), of(50), of(50)], [0, 2]),
        ([of(50, issue_width=6), of(50, issue_width=6), of(50), of(50)], [1, 3]),
    ],
)
def test_keep_leaves_labelled_runs_and_the_newest_whole_sweep_and_ports(capsys, runs, left):
    with Store() as store:
        ids = [store.save(run(*forms, created=f"2026-01-0{n}", **x)) for n, (forms, x) in enumerate(runs, 1)]
        done = called(capsys, "delete", "--keep", 1)
        assert [x.id for x in store.runs()] == [ids[at] for at in left]
    assert ("Kept 1 labelled run" in done.out) == any("label" in fields for _, fields in runs)
