"""What this host can measure, and how noisy it is."""

import statistics
import time
from dataclasses import dataclass

from opbench.bench.sweep.choice import swept_forms
from opbench.bench.sweep.session import Session
from opbench.results.records.run import Host

_LISTENING_SECONDS = 1.0
_NOISY_SHARE = 0.25


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    host: Host
    features: tuple[str, ...]
    forms: int
    """How many user-mode forms the CPU has."""
    clock: str
    clock_reason: str
    core_ghz: float
    """How fast the chain of one-cycle instructions ran, by the wall clock."""
    cpus: tuple[int, ...]
    """One from each core that proved to be separate."""
    quiet_share: float
    """The share of a second for which the core had no neighbour."""
    canary_rate: float | None
    """The canary's instructions a cycle on a quiet core, or None if the core was never quiet."""
    warnings: tuple[str, ...]


def diagnose(session: Session) -> Diagnosis:
    host, runner = session.host, session.lane.runner
    forms = len(swept_forms(session.target, session.features))
    canary = session.lane.canary
    readings = []
    deadline = time.monotonic() + _LISTENING_SECONDS
    while time.monotonic() < deadline:
        readings += runner.listen(500)
    quiet_share = sum(reading.canary <= canary.limit for reading in readings) / len(readings)
    ticks_per_cycle = statistics.median(reading.ticks_per_cycle for reading in readings)
    return Diagnosis(
        host=host,
        features=tuple(sorted(session.features)),
        forms=forms,
        clock=host.clock,
        clock_reason=session.lane.clock.reason,
        core_ghz=round(runner.ticks_per_second() / ticks_per_cycle / 1e9, 2),
        cpus=tuple(session.cpus()),
        quiet_share=round(quiet_share, 3),
        canary_rate=round(1 / canary.baseline, 2) if canary.baseline else None,
        warnings=_warnings(host, quiet_share, canary.baseline is not None),
    )


def _warnings(host: Host, quiet_share: float, has_baseline: bool) -> tuple[str, ...]:
    if host.emulated:
        return ("This is an emulator, so its figures say nothing about any CPU.",)
    warnings = []
    if not has_baseline:
        warnings.append(
            "The core never ran at its full width, so every figure will be unstable. "
            "Stop other programs, or try another core with --cpu."
        )
    elif quiet_share < _NOISY_SHARE:
        warnings.append(
            "Something else shares this core most of the time, so sweeps will be slow and some figures "
            "unstable. Stop other programs, or try another core with --cpu."
        )
    if "mitigated" in (host.store_bypass or ""):
        warnings.append("Speculative store bypass is off, which slows chains through memory.")
    return tuple(warnings)
