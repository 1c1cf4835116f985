"""What the canaries read on a core that has no neighbour. Every process learns it anew."""

from collections import deque

from opbench.bench.engine import visits
from opbench.bench.engine.rounds import ISSUE, Rounds
from opbench.bench.engine.runner import Runner
from opbench.bench.engine.scale import Scale
from opbench.bench.engine.script import References, call, rounds
from opbench.bench.engine.thresholds import LEVELS_KEPT

_GLANCES = 5


class Canary:
    def __init__(self, least_rate: int, has_whole_rates: bool) -> None:
        self._rules = least_rate, has_whole_rates
        self._levels = deque[visits.Level](maxlen=LEVELS_KEPT)
        self.baseline: visits.Level | None = None

    def learn(self, samples: visits.Clocked) -> None:
        if level := visits.quiet_level(samples, *self._rules):
            self._levels.append(level)
            self.baseline = visits.baseline(self._levels)

    def quiet_share(self, runner: Runner, scale: Scale, count: int) -> float:
        """Of so many visits that run nothing but the reference kernels."""
        heard = listen(runner, scale, count)
        self.learn(samples := visits.clocked(heard, scale, visits.calibrate(heard, scale)))
        return float(visits.clean_rounds(visits.clean_canaries(samples, self.baseline)).mean())


def glance(runner: Runner, scale: Scale) -> list[list[int]]:
    """A few readings of each reference kernel, in the order of `References`."""
    clocks, canaries = scale.reference_calls(runner.addresses)
    results = runner.ask_own("run_own", (clocks + canaries) * _GLANCES)
    size = len(results) // _GLANCES
    return [results[at::size] for at in (*range(ISSUE), size - 2, size - 1)]


def listen(runner: Runner, scale: Scale, count: int) -> Rounds:
    nothing = call(References(*runner.addresses.kernels).empty, 1)
    script = rounds(scale.reference_calls(runner.addresses), nothing, nothing)
    results = runner.ask_own("run_own", script * count)
    size = len(results) // count
    return Rounds.of_scripts([results[at : at + size] for at in range(0, len(results), size)], (0, 1))
