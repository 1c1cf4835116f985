"""What people see: widths, colours, help, and streams that are not the usual ones."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from opbench.bench import commands, usage
from opbench.bench.commands import ports
from opbench.results.records.run import PortUse, Status, Throughput
from opbench.results.store.store import Store
from support.commands import called
from support.histories import date, host
from support.host import ADD, MULTIPLY
from support.runs import form, latency, run
from support.terminal import in_terminal, widest

COMMAND = shlex.join([sys.executable, "-m", "opbench.bench"])
LONG = "vfmaddsub231ps zmm{k}{z}, zmm, mem32{1to16}"
PROSE = "it ran at two speeds, and neither of them held for long enough to be told from the other"
CPU = "13th Gen Intel(R) Core(TM) i9-13900KS Processor with a long name"


def wordy(day):
    """Everything in it is as long as it gets, and from the fourth day all is slower."""
    slower = 1 + (day > 3)
    pairs = [latency(2900.5 * slower, f"op{n}.index", "flags.other", variant="slow values") for n in range(9)]
    figures = [Throughput(cycles=1.0 * slower, breaker=True), latency(3, stable=False, note=PROSE), *pairs]
    uses = tuple(PortUse(12, ("p0", "p1", "p5", "p10"), 2) for _ in range(4))
    forms = [form(f"{LONG}, imm{n}", *figures, ports=uses, uops=48) for n in range(6)]
    last = form(LONG, *figures) if day <= 3 else form(LONG, status=Status.FAILED, reason=PROSE)
    where = replace(host(), cpu=CPU, kernel=f"6.{slower}.0-1021-aws-with-a-vendor-suffix.el9_4.x86_64")
    return run(*forms, last, host=where, created=date(day), label=f"after the microcode update, night {day}")


@pytest.fixture
def stored():
    with Store() as store:
        return [store.save(wordy(day)) for day in range(8)]


@pytest.mark.parametrize(
    "arguments",
    [
        ["show", "latest"],
        ["show", "latest", "--pairs"],
        ["compare", "{first}", "latest", "--all"],
        ["regressions"],
        ["runs"],
        ["delete", "latest"],
        ["describe", "vpgatherdd", "xsave", "cmpxchg16b", "--target", "x86-64"],
        ["measure", MULTIPLY.split()[0]],
        ["measure", MULTIPLY, ADD],
        ["sweep", "--only", ADD, "--timings", "--max-time", "1"],
        ["doctor"],
    ],
    ids=" ".join,
)
def test_no_line_is_wider_than_80_columns(capsys, stored, arguments):
    done = called(capsys, *(word.format(first=stored[0]) for word in arguments))
    assert 30 < widest(done.out) <= 80
    assert "\x1b" not in done.out


def test_ports_fit_too(capsys):
    found = replace(wordy(0), issue_width=6, settings={"port blockers": json.dumps({"a/b/c/d": [LONG]})})
    ports._print(found, usage.parse(["ports"]))
    text = capsys.readouterr().out
    assert "The issue width is 6" in text and widest(text) <= 80


def test_lines_and_messages_follow_the_width_of_a_terminal(stored):
    lines = in_terminal("compare", stored[0], "latest", columns=60).splitlines()
    # A command stays whole, so that it can be copied.
    assert 50 < max(widest(line) for line in lines if "$ opbench measure" not in line) <= 60
    assert 80 < widest(in_terminal("show", "latest", columns=200)) <= 200
    assert widest(in_terminal("describe", "x " * 90, columns=60)) <= 60


@pytest.mark.parametrize(
    ("variables", "is_red"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_a_terminal_gets_colour_unless_it_declines(stored, variables, is_red):
    text = in_terminal("compare", stored[0], "latest", **variables)
    assert ("\x1b[31mRegression" in text, "\x1b" in text) == (is_red, is_red)


def test_a_bar_is_drawn_with_no_thread_and_leaves_the_cursor_shown():
    program = """
import threading, time
from opbench.results.reports.progress import progress_bar
with progress_bar("[red]work", 1200, delay=0) as bar:
    time.sleep(0.3)
    bar.update(600)
    print("threads:", threading.active_count())
"""
    text = in_terminal(program, command=(sys.executable, "-c"))
    before, _, _ = text.partition("threads: 1")
    assert "[red]work" in before and "600/1,200 forms" in before and before != text
    assert before.rindex("\x1b[?25h") > before.rindex("\x1b[?25l")


def test_a_sweep_ends_in_commands_that_work(capsys):
    for _ in range(2):
        done = called(capsys, "sweep", "--only", ADD, "--max-time", "1")
    assert "1 measured, 0 skipped, 0 failed" in done.out
    steps = {
        words[1]: words[1:]
        for line in done.out.split("Next:\n")[1].splitlines()
        if (words := line.split("  ")[1].split())
    }
    assert ADD in called(capsys, *steps["show"]).out
    assert "before: " in called(capsys, *steps["compare"]).out


def test_a_bare_opbench_lists_every_command_by_its_job(capsys):
    with pytest.raises(SystemExit, match="2"):
        called(capsys)
    text = capsys.readouterr().out
    modules = {path.stem.rstrip("_") for path in Path(commands.__file__).parent.glob("[a-z]*.py")}
    assert {name for name in modules if f"\n  {name} " in text} == modules == set(commands.NAMES)
    assert text.index("Measure this CPU:") < text.index("  sweep ") < text.index("Examples:")
    assert widest(text) <= 80


@pytest.mark.parametrize("name", commands.NAMES)
def test_help_fits_and_its_examples_parse(capsys, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit, match="0"):
        called(capsys, "help", name)
    text, _, examples = capsys.readouterr().out.partition("Examples:\n")
    assert widest(text) <= 80
    for example in examples.splitlines():
        assert usage.parse(shlex.split(example.partition(" >")[0])[1:]).execute


def test_a_mistyped_command_gets_the_nearest(capsys):
    done = called(capsys, "mesure", "add")
    assert (done.status, "Did you mean measure?" in done.err) == (2, True)


def shell(line, **variables):
    return subprocess.run(f"{COMMAND} {line}", shell=True, capture_output=True, env=os.environ | variables)


def test_a_locale_without_our_signs_gets_them_spelled_out_but_markdown_stays_utf_8(stored):
    done = shell("show latest --pairs", PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr, b"2.00 +-0.00 +" in done.stdout) == (0, b"", True)
    done = shell(f"compare {stored[0]} latest --markdown", PYTHONIOENCODING="latin-1")
    assert "≤2.00" in done.stdout.decode()


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("runs >&-", 0, b""),
        ("show nothing 2>&-", 2, b""),
        ("show nothing 2>/dev/full", 2, b""),
        ("runs >/dev/full", 1, b"opbench: standard output: No space left on device\n"),
        ("--help >/dev/full", 1, b"opbench: standard output: No space left on device\n"),
    ],
)
def test_a_closed_or_full_stream_gives_no_traceback(line, status, message):
    done = shell(line, PYTHONUNBUFFERED="")
    assert (done.returncode, done.stdout, done.stderr) == (status, b"", message)


def test_a_reader_that_has_gone_ends_it_in_silence(stored):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(f"{COMMAND} show latest", shell=True, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_json_and_workers_start_without_rich():
    done = shell(f"measure '{ADD}' --json", PYTHONPROFILEIMPORTTIME="1")
    assert b" opbench.bench.usage\n" in done.stderr and b" rich" not in done.stderr
