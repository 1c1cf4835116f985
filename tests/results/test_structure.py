"""A core's structure in `show`, `export`, `compare` and `regressions`."""

import pytest
from msgspec.structs import replace

from opbench.results.formats.detect import read_any
from opbench.results.store.store import Store
from support.commands import called
from support.runs import form, latency
from support.structures import probed, structure


def save(*runs):
    with Store() as store:
        return [store.save(run) for run in runs]


def test_show_prints_each_group(capsys):
    save(probed(1))
    words = " ".join(called(capsys, "show", "latest").out.split())
    for expected in ("store queue 64 entries", "L3 size 16 MiB ?", "store 2 7", "cmp je", "(1) at least 200"):
        assert expected in words
    assert "No form matches" not in words


@pytest.mark.parametrize("kind", ["json", "csv"])
@pytest.mark.parametrize("forms", [(), (form("imul", latency(3)),)])
def test_an_export_reads_back_whole(capsys, tmp_path, kind, forms):
    save(probed(1, *forms))
    assert called(capsys, "export", "latest", "--format", kind, "-o", tmp_path / f"run.{kind}").status == 0
    again = read_any(str(tmp_path / f"run.{kind}"), None)[0]
    assert (again.structure, len(again.forms)) == (structure(), len(forms))


def test_markdown_has_the_values(capsys):
    save(probed(1))
    assert "| store queue | 64 entries |" in " ".join(
        called(capsys, "export", "latest", "--format", "markdown").out.split()
    )


@pytest.mark.parametrize(
    ("after", "status", "changes"),
    [
        ({"queue": 32}, 1, [("store queue", "worse")]),
        ({"queue": 104}, 0, [("store queue", "better")]),
        ({"penalty": 20}, 1, [("mispredict penalty", "worse")]),
        ({"queue": 61}, 0, []),
        ({"queue": 32, "stable": False}, 3, []),
    ],
)
def test_compare_judges_stable_values(capsys, after, status, changes):
    save(probed(1), probed(2, **after))
    done = called(capsys, "compare", "day1", "day2", "--json")
    assert (done.status, [(x["name"], x["change"]) for x in done.json["structure"]]) == (status, changes)


def test_a_probed_run_cannot_pass_against_itself(capsys):
    save(probed(1))
    assert called(capsys, "compare", "day1", "day1").status == 3


@pytest.mark.parametrize(
    ("queues", "since", "status"),
    [
        ((64, 64, 32, 32), (), 1),
        ((64, 32, 32, 40), (), 1),
        ((64, 64, 64, 32), (), 0),
        ((64, 32, 32, 64), (), 0),
        ((64, 128, 64, 64), (), 0),
        ((64, 64, 32, 32), ("--since", "day3"), 0),
        ((64,), (), 3),
    ],
)
def test_a_halved_queue_is_a_regression_once_it_has_held(capsys, queues, since, status):
    save(*(probed(day, queue=queue) for day, queue in enumerate(queues, start=1)))
    done = called(capsys, "regressions", *since)
    assert done.status == status
    assert ("1 value of the structure regressed" in done.out) == (status == 1)


def test_a_run_of_probes_alone_is_no_sweep_that_lacks_its_forms(capsys):
    sweeps = [replace(probed(day, form("imul", latency(3))), structure=()) for day in range(1, 6)]
    save(*sweeps, probed(6))
    assert called(capsys, "regressions").status == 0
