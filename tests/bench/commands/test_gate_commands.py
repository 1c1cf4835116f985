"""The verdicts of compare and regressions, in each form of their output."""

import json

import pytest

from opbench.bench.cli import main
from opbench.results.store.store import Store
from support.gate_cases import AES, CASES, NAMES, REGRESSED, good, night, noisy, timed
from support.runs import written

STATUS = {"pass": 0, "regression": 1, "inconclusive": 3}
WORD = {"pass": "Pass", "regression": "Regression", "inconclusive": "Cannot tell"}


def stored(runs):
    with Store() as store:
        return [store.save(one) for one in runs]


@pytest.fixture
def gate(capsys):
    """Runs a command for each kind of output, checks that all give the verdict, and returns the JSON."""

    def run(*args, verdict, says=()):
        outputs = []
        for option in ([], ["--markdown"], ["--json"]):
            assert main([*map(str, args), *option]) == STATUS[verdict]
            outputs.append(capsys.readouterr().out)
        text, markdown, report = *outputs[:2], json.loads(outputs[2])
        assert f"\n{WORD[verdict]}: judged" in text
        assert f"\n**{WORD[verdict]}: judged" in markdown
        assert [words for words in says if words not in text or words not in markdown] == []
        assert report["verdict"] == verdict
        return report

    return run


def coverage(report):
    return report["coverage"]["judged"], report["coverage"]["total"]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_regressions_does_not_pass(gate, case):
    stored(case.runs)
    assert coverage(gate("regressions", verdict=case.verdict, says=case.says)) == case.coverage


@pytest.mark.parametrize("name", ["unstable nights", "a sliver", "stopped", "empty", "lost figures", "fault"])
def test_compare_does_not_pass(gate, name):
    case = CASES[name]
    ids = stored([case.runs[0], case.runs[-1]])
    assert coverage(gate("compare", *ids, verdict=case.verdict, says=case.says)) == case.coverage


def test_good_sweeps_pass_and_say_on_how_much(gate):
    ids = stored([*good(4), night(4, timed(AES, stable=False))])
    says = ("196 of 200 figures (98%)", "4 unstable")
    gate("regressions", verdict="pass", says=says)
    gate("compare", ids[0], ids[-1], verdict="pass", says=says)
    gate("regressions", "--min-coverage", "98", verdict="pass")
    gate("regressions", "--min-coverage", "98.5%", verdict="inconclusive")
    gate("compare", ids[0], ids[-1], "--min-coverage", "99", verdict="inconclusive")


def test_narrow_runs_of_different_forms_have_nothing_to_compare(gate):
    ids = stored(CASES["narrow runs"].runs)
    gate("compare", *ids[:2], "--min-coverage", "0", verdict="inconclusive", says=["no figure to judge"])


def test_a_run_against_itself_tells_nothing(gate, tmp_path):
    (run_id,) = stored([night(0)])
    file = written(tmp_path / "a.json", night(0))
    for pair in ([run_id, "latest"], [file, file], [file, "latest"]):
        assert coverage(gate("compare", *pair, verdict="inconclusive", says=["are the same run"])) == (0, 0)
    gate("regressions", run_id, "latest", file, file, verdict="inconclusive", says=["again counts once"])


def test_a_regression_outranks_low_coverage(gate):
    ids = stored([*REGRESSED, noisy(5), night(6, timed(AES, 2), names=[], partial=True)])
    gate("regressions", verdict="regression", says=["was stopped"])
    gate("compare", ids[0], ids[-1], verdict="regression", says=["4 of 200"])


def test_only_a_lowered_coverage_accepts_a_stopped_sweep(gate):
    ids = stored([*good(4), night(4, names=NAMES[:30], partial=True)])
    for command in (["regressions"], ["compare", ids[0], ids[-1]]):
        gate(*command, "--min-coverage", "60", verdict="pass")
        gate(*command, "--min-coverage", "61", verdict="inconclusive")


def test_json_names_what_failed_what_is_missing_and_the_host(gate):
    ids = stored(CASES["fault"].runs)
    failures = [{"form": AES, "reason": "it faults with SIGILL"}]
    assert gate("compare", ids[0], ids[-1], verdict="regression")["failures"] == failures
    report = gate("regressions", verdict="regression")
    assert [(one["shape"], one["failures"]) for one in report["regressions"]] == [("failure", failures)]
    assert list(report["cpus"][0]["missing_figures"]) == [AES]


def test_json_puts_a_regression_on_its_host_alone(gate):
    stored(CASES["one host of three"].runs)
    report = gate("regressions", verdict="regression")
    (event,) = report["regressions"]
    assert event["host"] == "birch"
    assert event["host_changes"] == [{"field": "microcode", "before": "0x10", "after": "0x11"}]
    verdicts = {one["host"]: one["verdict"] for one in report["cpus"][0]["hosts"]}
    assert verdicts == {"ash": "pass", "birch": "regression", "cedar": "pass"}


@pytest.mark.parametrize(("text", "message"), [("101", "from 0 to 100"), ("0.9", "write 90% or 0.9%")])
def test_a_coverage_that_is_no_plain_percentage_is_refused(opbench, text, message):
    done = opbench("regressions", "--min-coverage", text)
    assert (done.returncode, message in done.stderr) == (2, True)
