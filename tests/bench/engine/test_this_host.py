"""The whole engine on this machine. An unstable figure is excused only by a busy host."""

import hashlib
import os
from pathlib import Path

import pytest

from opbench.bench import api
from support.host import ADD, MULTIPLY

QUIET_ENOUGH = 0.5


def check(run):
    add, multiply = (next(x for x in form.latency if x.source == "op2") for form in run.forms)
    for figure, truths in (add, [1]), (multiply, [2, 3, 4, 5]):
        if figure.stable:
            assert figure.cycles in [pytest.approx(truth, abs=0.1) for truth in truths]
        elif not run.host.emulated:
            assert run.quiet_share < QUIET_ENOUGH


def test_latencies_are_whole_numbers_or_a_neighbour_is_to_blame():
    check(api.measure(ADD, MULTIPLY))


def test_a_baseline_that_the_last_release_left_on_disk_does_no_harm():
    model = hashlib.sha256(api.measure(ADD).host.cpu.encode()).hexdigest()[:16]
    poisoned = Path(os.environ["XDG_CACHE_HOME"], "opbench", f"canary-{model}")
    poisoned.parent.mkdir(exist_ok=True)
    poisoned.write_text(str(1 / 6.7))
    check(api.measure(ADD, MULTIPLY))
