"""The engine on rounds that were recorded beside real neighbours."""

import pytest

from support import traces


@pytest.mark.parametrize("path", sorted(traces.OWN.glob("*.npz")), ids=lambda path: path.stem)
def test_most_times_are_stable_and_none_of_those_is_wrong(path):
    trace = traces.load(path)
    trials = traces.Replay(trace).trials(5, 4000)
    stable = [
        (kernel, x.cycles)
        for kernel, own in zip(trace.kernels, trials, strict=True)
        for x in own
        if not x.doubt
    ]
    assert [(kernel.name, cycles) for kernel, cycles in stable if not kernel.is_right(cycles)] == []
    assert len(stable) > 0.6 * 5 * len(trials)
