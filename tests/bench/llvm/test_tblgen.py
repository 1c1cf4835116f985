"""llvm-tblgen takes a minute and gigabytes, so it starts only if it is needed, and ends with `check`."""

import signal
import subprocess
import sys
import time

import pytest

from opbench.bench.llvm.checkout import open_checkout
from opbench.bench.llvm.processors import borrowed_model
from support import processes
from support.commands import called
from support.runs import needs_x86_model, written
from support.toy_runs import toy_run

ENDLESS = """#!/bin/sh
[ "$1" = --version ] && exec echo LLVM version 19.1.0
echo $$ >>"$0.started"
exec sleep 600
"""


@pytest.fixture
def check(toy, tmp_path):
    (program := tmp_path / "endless").write_text(ENDLESS)
    program.chmod(0o755)
    return ["check", written(tmp_path / "a.json", toy_run()), "--llvm-source", toy, "--llvm-tblgen", program]


@needs_x86_model
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_nothing_outlives_a_check_that_is_killed(check, tmp_path, monkeypatch, number):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    started = tmp_path / "endless.started"
    # A shell starts its background jobs with SIGINT ignored.
    start = "import signal; signal.signal(2, signal.default_int_handler); import opbench.bench.__main__"
    with subprocess.Popen([sys.executable, "-c", start, *check]) as command:
        while not (started.exists() and started.read_text()):
            assert command.poll() is None
            time.sleep(0.01)
        command.send_signal(number)
    deadline = time.monotonic() + 60
    while set(map(int, started.read_text().split())) & processes.parents().keys():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert list(scratch.iterdir()) == []


@needs_x86_model
@pytest.mark.parametrize(
    ("cpu", "message"), [("lodger", "borrows ToyModel"), ("toi", "knows no CPU"), ("bare", "has no model")]
)
def test_a_cpu_that_cannot_be_patched_is_refused_before_it_starts(check, capsys, tmp_path, cpu, message):
    (tmp_path / "endless").write_text(ENDLESS.replace("exec sleep 600", ""))
    done = called(capsys, *check, "--llvm-cpu", cpu, "--patch", tmp_path / "a.patch")
    assert (done.status, message in done.err) == (2, True)
    assert not (tmp_path / "endless.started").exists()


@pytest.mark.parametrize(
    ("target", "cpu", "expected"),
    [
        ("x86-64", "znver5", ("Znver4Model", "znver4")),
        ("x86-64", "znver4", None),
        ("x86-64", "core-avx2", None),
        ("x86-64", "emeraldrapids", ("SapphireRapidsModel", "sapphirerapids")),
        ("aarch64", "apple-m1", ("CycloneModel", "apple-a7")),
        ("aarch64", "neoverse-v2", None),
    ],
)
def test_the_text_of_llvms_source_tells_who_borrows(source, target, cpu, expected):
    assert borrowed_model(open_checkout(str(source), target), cpu) == expected
