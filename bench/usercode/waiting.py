"""How long users' snippets wait for a quiet core, one after another."""

import time

from opbench.bench.engine.canary import Canary
from opbench.bench.engine.precision import Precision
from opbench.bench.engine.runner import Program
from opbench.bench.engine.sampling import Order, Sample
from opbench.bench.usercode.runner import SandboxRunner

_BURST_SECONDS = 0.3
"""The longest wait for one request: a neighbour that stays longer is not a burst."""
_STARTING_BUDGET = 1.5


class Waiter:
    def __init__(self, runner: SandboxRunner, canary: Canary, precision: Precision) -> None:
        self._runner, self._canary, self._earned = runner, canary, precision.patience
        self._budget = _STARTING_BUDGET

    def renew_patience(self) -> None:
        self._budget = max(self._budget, _STARTING_BUDGET)

    def sample(self, program: Program, cycles: int, count: int) -> tuple[list[Sample], bytes]:
        self._budget += self._earned
        patience = min(self._budget, _BURST_SECONDS) + self._earned
        started = time.monotonic()
        answer = self._runner.sample(program, Order(cycles, count, self._canary.limit, patience))
        self._budget = max(0.0, self._budget - (time.monotonic() - started))
        return answer
