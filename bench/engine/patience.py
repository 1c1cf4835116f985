"""How long a measurement waits for a quiet core before it settles for unstable figures."""

from opbench.bench.engine.precision import Precision

_LEAST_SECONDS = 3.0
_EARNED, _FOR_A_FORM = 5, 2.5
"""In units of the precision's patience."""


class Patience:
    """Waiting spends it, and each timing on a quiet core earns some back, up to what it began with."""

    def __init__(self, forms: int, precision: Precision) -> None:
        self._earned = _EARNED * precision.patience
        self._left = self._most = _LEAST_SECONDS + forms * _FOR_A_FORM * precision.patience

    @property
    def is_spent(self) -> bool:
        return self._left <= 0

    def note(self, clean_jobs: int, waited_seconds: float) -> None:
        self._left = min(self._most, self._left + clean_jobs * self._earned - waited_seconds)
