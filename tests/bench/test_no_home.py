"""A container may give its user no HOME, and no entry in passwd."""

import os

import pytest

from support.runs import full_run, written

NO_ENTRY = """
import pwd
def missing(uid):
    raise KeyError(uid)
pwd.getpwuid = missing
"""


@pytest.fixture
def homeless(opbench, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(NO_ENTRY)
    (folder := tmp_path / "work").mkdir()
    unset = ("HOME", "XDG_", "OPBENCH_STORE", "USER", "LOGNAME")
    bare = {name: value for name, value in os.environ.items() if not name.startswith(unset)}

    def call(*arguments, **more):
        done = opbench(*arguments, cwd=folder, env=bare | {"PYTHONPATH": str(tmp_path)} | more)
        assert list(folder.iterdir()) == []  # Such as a folder named "~".
        return done

    return call


@pytest.mark.parametrize("command", [["measure", "nop"], ["run", "--asm", "nop"]])
def test_measuring_needs_no_home(homeless, command):
    assert homeless(*command).returncode == 0


def test_a_sweep_needs_only_a_place_for_its_store(homeless, tmp_path):
    done = homeless("sweep", "--only", "nop")
    assert done.returncode == 1
    assert "this user has no home folder); set OPBENCH_STORE" in done.stderr
    assert homeless("sweep", "--only", "nop", OPBENCH_STORE=str(tmp_path / "s")).returncode == 0


def test_files_are_compared_with_no_store(homeless, tmp_path):
    paths = [written(tmp_path / f"{day}.json", full_run(created=f"2026-01-0{day}")) for day in (1, 2)]
    assert homeless("compare", *paths).returncode == 0
