"""The estimator on rounds that were recorded beside real neighbours."""

import numpy as np
import pytest

from support import traces


@pytest.mark.parametrize("path", sorted(traces.OWN.glob("*.npz")), ids=lambda path: path.stem)
def test_no_stable_time_is_wrong_and_every_chain_without_stores_is_stable(path):
    trace = traces.load(path)
    canary, chance = trace.new_canary(), np.random.default_rng(0)
    for at, kernel in enumerate(trace.kernels):
        for timing in (traces.trial(trace, at, 2000, canary, chance) for _ in range(5)):
            assert timing.doubt or kernel.is_right(timing.cycles), kernel
            assert not timing.doubt or not kernel.is_latency or kernel.has_stores, kernel
