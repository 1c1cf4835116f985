import os

import pytest

from opbench.bench.usercode import shares
from opbench.results.store.store import Store
from opbench.targets.errors import InputError
from support.commands import called
from support.runs import full_run, needs_x86_model


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(shares, "LEAST_SHARE", 2)
    monkeypatch.setattr(shares, "usable_cores", lambda _: 3)
    monkeypatch.setattr(shares, "can_fork", lambda: True)  # pytest-xdist has a thread, which waits.


def test_each_share_has_a_process_and_the_order_stays():
    found = shares.in_shares(lambda some: [(x, os.getpid()) for x in some], range(10), list[tuple[int, int]])
    assert [x for x, _ in found] == list(range(10))
    assert len({pid for _, pid in found}) == 3


def test_an_error_in_a_fork_is_raised_here():
    def work(some):
        if 9 in some:
            raise InputError("nine")
        return list(some)

    with pytest.raises(InputError, match="nine"):
        shares.in_shares(work, range(10), list[int])


@needs_x86_model
def test_predictions_are_the_same_shared_or_not(capsys, tmp_path, monkeypatch):
    with Store() as store:
        store.save(full_run())
    (path := tmp_path / "blocks.csv").write_text("480fafc3\n31d8480fafc3\n0f\nc5f458074883c720\n" * 3)
    shared = called(capsys, "predict", "--blocks", path, "--on", "latest", "--json")
    monkeypatch.setattr(shares, "LEAST_SHARE", 100)
    alone = called(capsys, "predict", "--blocks", path, "--on", "latest", "--json")
    assert (shared.json, shared.err) == (alone.json, alone.err)
    assert [x["predictions"][0]["cycles"] for x in shared.json["snippets"][8:11]] == [3, 3, None]
