import fcntl

import pytest


@pytest.fixture(autouse=True)
def turn():
    """Fleets wait for each other on a machine, even those of tests that run side by side."""
    with open(__file__) as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield file


@pytest.fixture
def only_fleet(turn):
    fcntl.flock(turn, fcntl.LOCK_EX)
