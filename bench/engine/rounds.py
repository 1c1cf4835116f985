"""Raw samples: the ticks of each call of each round."""

from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opbench.bench.engine.script import ROUNDS, ReferenceCalls, References, rounds

Floats = NDArray[np.float64]
EMPTY, ADDS, MULTIPLIES, ISSUE, STORES = range(len(References._fields))
_CALLS = np.frombuffer(rounds(ReferenceCalls(b"ccc", b"--kk"), b"s", b"l"), "S1")
"""A letter for each call of a visit."""
VISIT_RESULTS = len(_CALLS)
_CLOCKS = np.flatnonzero(_CALLS == b"c").reshape(-1, ISSUE)[np.arange(ROUNDS + 1) // (ROUNDS // 2)]
_KERNELS = np.hstack((_CLOCKS, np.flatnonzero(_CALLS == b"k").reshape(ROUNDS + 1, -1)))
_RUNS = np.flatnonzero(_CALLS == b"l")[:, None] - (1, 0)

_Staged = TypeVar("_Staged")


class Rounds(NamedTuple):
    references: Floats
    """By visit, round and reference kernel. There is one round more than of runs, to close the last.

    A round has the latest reading of the clocks.
    """
    runs: Floats
    """By visit and round: the short run, then the long one."""
    instances: Floats
    """By visit: in the short run, then in the long one."""
    starts: Floats
    """By visit: how many calls a run's ticks are the sum of."""

    @classmethod
    def of_scripts(cls, results: ArrayLike, instances: ArrayLike, starts: ArrayLike = 1) -> "Rounds":
        """From the results of `script.rounds`, a row for each visit."""
        # With the visits innermost, NumPy sums and compares along the short axes many times as fast.
        ticks = np.asarray(np.transpose(results), np.float64, order="C")
        counts, calls = np.empty((ticks.shape[1], 2), order="F"), np.empty(ticks.shape[1])
        counts[:], calls[:] = instances, starts
        return cls(ticks[_KERNELS.T].T, ticks[_RUNS.T].T, counts, calls)


class Batch(NamedTuple, Generic[_Staged]):
    """What came of some visits."""

    visited: Sequence[_Staged]
    rounds: Rounds | None
    """A visit for each of those."""
    errors: Mapping[_Staged, Exception]
    trusted: Rounds | None = None
    """Rounds that no program could have forged, if the others may have been."""
