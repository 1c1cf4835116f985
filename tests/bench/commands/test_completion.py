"""Completion, in the shells themselves."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from opbench.results.store.store import Store
from support.commands import called
from support.runs import run
from support.terminal import in_terminal

STARTS = {"bash": (["--norc"], ""), "zsh": (["-f"], "bindkey -e; autoload -U compinit; compinit -uD; ")}


@pytest.fixture
def completed(program, tmp_path, monkeypatch, capsys):
    """The last word of a line after Tab."""
    (tmp_path / "opbench").write_text(
        f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m opbench.bench "$@"\n'
    )
    (tmp_path / "opbench").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def complete(shell, line):
        (tmp_path / "script").write_text(called(capsys, "completion", shell).out)
        if shell == "fish":
            command = [program(shell), "-c", "source script; complete --do-complete $argv[1]", line]
            return "\n".join(re.findall(r"^\S+", subprocess.check_output(command, text=True), re.MULTILINE))
        options, start = STARTS[shell]
        # Ctrl-A goes to the start of the line, so that it is written down and not run.
        typed = f"{start}source ./script\n{line}\t\x01>line printf '%s\\n' \nexit\n"
        in_terminal(*options, "-i", command=[program(shell)], typed=typed)
        return (tmp_path / "line").read_text().splitlines()[-1]

    return complete


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_commands_and_stored_runs_are_completed(completed, shell):
    with Store() as store:
        store.save(run(label="april"))
    assert completed(shell, "opbench desc") == "describe"
    assert completed(shell, "opbench compare latest apr") == "april"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("opbench sweep --max", "--max-time"),
        ("opbench sweep --precision q", "quick"),
        ("opbench describe --target aarch64 fjcv", "fjcvtzs"),
        ("opbench import scr", "script"),
    ],
)
def test_options_mnemonics_and_files_are_completed(completed, line, expected):
    assert completed("bash", line) == expected


@pytest.mark.parametrize("shell", STARTS)
def test_a_label_stays_text(completed, shell):
    with Store() as store:
        store.save(run(label="after $(echo it); done"))
    assert completed(shell, "opbench show aft") == "after $(echo it); done"
