import json

import pytest
from msgspec.structs import replace

from opbench.results.analysis.history import MAX_RUNS
from opbench.results.records import run_json
from opbench.results.records.run import FormResult, Latency, LatencyKind, Origin, Run, Status, Throughput
from opbench.results.store.store import Store
from support.histories import date, host, sweep

STEPPED = ["div reg64, reg64", "pdiv xmm, xmm"]
DRIFTED = "mul reg64, imm8"
SPIKED = "xor reg64, reg64"


def store(runs):
    with Store() as opened:
        return [opened.save(run) for run in runs]


def timed(form="mul reg64", cycles=3, **fields):
    latency = Latency(source="op1", destination="rdx", cycles=cycles, **fields)
    return FormResult(form=form, status=Status.MEASURED, latency=(latency,))


def night(day, *forms, label=None, origin=Origin.MEASURED, **host_fields):
    return Run(host=host(**host_fields), forms=forms, created=date(day), label=label, origin=origin)


def nights(*cycles, **fields):
    return [night(day, timed(cycles=value), **fields) for day, value in enumerate(cycles)]


@pytest.fixture
def report(opbench):
    def run(*args):
        done = opbench("regressions", "--json", *args)
        found = json.loads(done.stdout)
        assert done.returncode == {"pass": 0, "regression": 1, "inconclusive": 3}[found["verdict"]]
        assert (found["verdict"] == "regression") == bool(found["regressions"])
        return found

    return run


def moves(events):
    return [[(one["form"], one["before"], one["after"]) for one in event["differences"]] for event in events]


def test_thirty_noisy_sweeps_give_the_planted_step_and_drift_and_nothing_else(report):
    def planted(day):
        scale = {DRIFTED: 1 + 0.01 * day, SPIKED: 3 if day == 9 else 1} | dict.fromkeys(
            STEPPED, 1.5 if day >= 18 else 1
        )
        return sweep(day, forms=500, scale=scale, microcode="0x11" if day >= 18 else "0x10")

    ids = store(map(planted, range(30)))
    found = report()
    step, drift = found["regressions"]
    assert (step["shape"], sorted(one["form"] for one in step["differences"])) == ("step", STEPPED)
    assert [run["id"] for run in step["runs"]] == ids[17:19]
    assert step["host_changes"] == [{"field": "microcode", "before": "0x10", "after": "0x11"}]
    assert (drift["shape"], [one["form"] for one in drift["differences"]]) == ("drift", [DRIFTED])
    assert found["improvements"] == []


def test_the_terminal_names_the_run_the_host_change_and_the_figure(opbench):
    runs = nights(3, 3, 4, 4)
    runs[2:] = [replace(run, host=host(kernel="6.2", opbench="0.2"), label="new\x1b[2J") for run in runs[2:]]
    ids = store(runs)
    done = opbench("regressions")
    assert done.returncode == 1
    assert done.stdout.split("\n")[:5] == [
        "Made-up zen3 (zen3): 1 form got slower",
        f"  at run {ids[2]} (new\\x1b[2J, 2025-03-03T02:00:00+00:00)",
        "  kernel: 6.1 -> 6.2",
        "  opbench: none -> 0.2",
        "",
    ]
    assert "3.00 4.00 1.33× mul reg64 latency op1 -> rdx" in " ".join(done.stdout.split())


def test_a_slower_newest_run_is_unconfirmed_and_passes(report):
    store(nights(3, 3, 3, 3, 4))
    found = report()
    assert found["verdict"] == "pass"
    assert [(one["before"], one["after"]) for one in found["cpus"][0]["unconfirmed"]] == [(3, 4)]


@pytest.mark.parametrize(
    "cycles", [(4, 6, 4, 4, 6, 6, 6), (4, 4, 10, 4, 4, 6, 6, 6), (6, 6, 6, 4, 4, 4, 4, 6, 6, 6)]
)
def test_odd_nights_do_not_hide_a_step(report, cycles):
    ids = store(nights(*cycles))
    (event,) = report()["regressions"]
    assert (moves([event]), event["runs"][1]["id"]) == ([[("mul reg64", 4, 6)]], ids[-3])


def test_a_figure_that_is_too_jumpy_is_not_counted_as_judged(report):
    store(nights(4, 6, 4, 6, 6, 4, 6, 4, 4, 6))
    found = report()
    assert (found["verdict"], found["coverage"]) == (
        "inconclusive",
        {"judged": 0, "total": 1, "unjudged": {"jumpy": 1}},
    )


def test_trapped_forms_are_marked_and_listed_apart(report, opbench):
    def sldt(cycles):
        return FormResult(form="sldt", throughput=(Throughput(cycles=cycles, trapped=True),))

    store(night(day, sldt(900 + 5000 * (day > 1)), timed(cycles=3 + (day > 1))) for day in range(4))
    marks = [[(one["form"], one["trapped"]) for one in x["differences"]] for x in report()["regressions"]]
    assert marks == [[("mul reg64", False)], [("sldt", True)]]
    assert "1 trapped form got slower" in opbench("regressions").stdout


def test_a_form_that_a_sweep_measured_again_counts_as_its_last_copy(report):
    ids = store(nights(3, 3, 3, 3))
    with Store() as opened:
        for run_id in ids[2:]:
            opened.add(run_id, [timed(cycles=9, also=(3.0,))])
            opened.add(run_id, [timed(cycles=4)])
    assert moves(report()["regressions"]) == [[("mul reg64", 3, 4)]]


def test_an_improvement_passes(report):
    store(nights(4, 4, 3, 3))
    found = report()
    assert (found["regressions"], moves(found["improvements"])) == ([], [[("mul reg64", 4, 3)]])


def test_the_threshold_can_be_raised(report):
    store(nights(3, 3, 4, 4))
    assert report("--threshold", "40")["regressions"] == []


def test_unstable_figures_never_count(report):
    store(night(day, timed(cycles=3 + (day > 2), stable=day <= 2)) for day in range(6))
    assert report()["regressions"] == []


@pytest.mark.parametrize(("sightings", "verdict"), [(1, "regression"), (2, "inconclusive")])
def test_a_figure_that_settles_on_its_other_speed_is_not_judged(report, sightings, verdict):
    store(night(day, timed(cycles=3 + (day > 2), also=(4.02,) * (day < sightings))) for day in range(6))
    assert report()["verdict"] == verdict


def test_a_new_dependency_is_a_regression(report):
    independent = timed(cycles=None, kind=LatencyKind.INDEPENDENT)
    store(night(day, independent if day < 2 else timed()) for day in range(4))
    assert moves(report()["regressions"]) == [[("mul reg64", 0, 3)]]


def test_an_exact_figure_that_becomes_a_higher_bound_is_no_regression(report):
    store(night(day, timed() if day < 3 else timed(cycles=5, kind=LatencyKind.AT_MOST)) for day in range(6))
    assert report()["regressions"] == []


def test_each_cpu_has_its_own_history(report):
    store(
        night(day, timed(cycles=3 if day < 4 else 5), core="zen3" if day < 4 else "zen2") for day in range(8)
    )
    found = report()
    assert found["regressions"] == []
    assert [(cpu["core"], cpu["runs"]) for cpu in found["cpus"]] == [("zen3", 4), ("zen2", 4)]


def test_emulators_and_models_never_regress(report):
    store([*nights(3), *nights(3, 3, 9, 9, emulated=True), *nights(3, 3, 9, 9, origin=Origin.MODEL)])
    found = report()
    assert (found["regressions"], len(found["cpus"])) == ([], 1)


def test_a_form_that_missed_the_run_of_a_step_is_grouped_with_the_others(report):
    def forms(day):
        return timed("a", 3 + (day >= 4)), timed("b", 3 + 3 * (day >= 4), stable=day not in (3, 4))

    ids = store(night(day, *forms(day)) for day in range(8))
    (event,) = report()["regressions"]
    assert moves([event]) == [[("b", 3, 6), ("a", 3, 4)]]
    assert [run["id"] for run in event["runs"]] == ids[3:5]


def test_the_change_that_matters_most_comes_first(report):
    store(night(day, timed("small", 3 + (day >= 3)), timed("large", 3 + 9 * (day >= 6))) for day in range(9))
    assert moves(report()["regressions"]) == [[("large", 3, 12)], [("small", 3, 4)]]


def test_a_narrowed_sweep_does_not_clear_a_regression(report):
    store([*nights(3, 3, 4, 4), night(4, timed("other"))])
    assert moves(report()["regressions"]) == [[("mul reg64", 3, 4)]]


def test_a_detail_that_changes_every_run_is_not_named_as_a_cause(report):
    store(
        night(day, timed(cycles=3 + (day > 2)), details={"frequency": str(day), "bios": str(day > 2)})
        for day in range(6)
    )
    (event,) = report()["regressions"]
    assert [change["field"] for change in event["host_changes"]] == ["details.bios"]


def test_since_accepts_a_step_but_not_the_one_straight_after_it(report):
    ids = store(nights(3, 3, 3, 4, 4, 4, 6, 6))
    assert moves(report("--since", ids[5])["regressions"]) == [[("mul reg64", 4, 6)]]
    assert report("--since", ids[6])["regressions"] == []


def test_since_accepts_only_the_part_of_a_drift_that_had_happened(report):
    ids = store(nights(*(3 + 0.03 * day for day in range(30))))
    assert moves(report("--since", ids[15])["regressions"]) == [[("mul reg64", 3.45, 3.81)]]
    assert report("--since", ids[25])["regressions"] == []


def test_only_the_newest_runs_make_the_history(report):
    store(nights(3, 3, *[4] * MAX_RUNS))
    found = report()
    assert (found["regressions"], found["cpus"][0]["runs"]) == ([], MAX_RUNS)


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / f"{day}.json" for day in range(4)]
    for path, run in zip(paths, nights(3, 3, 4, 4), strict=True):
        path.write_text(run_json.dumps(run))
    return paths


def test_files_are_put_in_order_of_their_dates(report, files):
    assert moves(report(*reversed(files))["regressions"]) == [[("mul reg64", 3, 4)]]


def test_a_run_named_twice_does_not_confirm_itself(report, files):
    found = report(*files[:3], files[2])
    assert (found["regressions"], found["cpus"][0]["runs"]) == ([], 3)


def test_a_gate_with_no_runs_fails_and_says_why(opbench):
    done = opbench("regressions")
    assert done.returncode == 2
    assert "there is no run of real hardware" in done.stderr


def test_too_short_a_history_is_not_called_free_of_regressions(opbench):
    store(nights(3))
    assert opbench("regressions").stdout.startswith("Made-up zen3 (zen3): cannot tell from 1 run.\n")
