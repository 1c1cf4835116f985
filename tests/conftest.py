import os
import shutil
import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def private_store(tmp_path, monkeypatch):
    """No test touches the user's own store."""
    monkeypatch.setenv("OPBENCH_STORE", str(tmp_path / "store.sqlite"))


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def program():
    """Find an outside program by any of its names. A missing one skips the test, or fails it in CI."""

    def find(*names):
        for name in names:
            if path := shutil.which(name):
                return path
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        return give_up(f"{names[0]} is not installed")

    return find


@pytest.fixture(scope="session")
def opbench():
    """Run the command line as a user would. A traceback fails the test."""

    def run(*args, **options):
        command = [sys.executable, "-m", "opbench.bench", *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
