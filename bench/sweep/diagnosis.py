"""What this host can measure, and how noisy it is."""

import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from opbench.bench.engine.calibration import Calibration, cycles_per_second
from opbench.bench.sweep.choice import swept_forms
from opbench.bench.sweep.cores import separate_cores
from opbench.bench.sweep.session import Session
from opbench.results.records.run import Host
from opbench.targets.model import Form
from opbench.targets.target import Target

_LISTENING_SECONDS = 1.0
_VISITS = 200
_NOISY_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    host: Host
    features: tuple[str, ...]
    unknown_features: tuple[str, ...]
    """Those for which the model has no form, so that a sweep leaves their instructions out."""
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
    host, runner, canary = session.host, session.core.sampler.runner, session.core.engine.canary
    forms = len(swept_forms(session.target, session.features))
    unknown = unknown_features(session.target, session.features)
    listen = partial(canary.quiet_share, calibration=Calibration(runner), count=_VISITS)
    shares = [listen(runner)]
    deadline = time.monotonic() + _LISTENING_SECONDS
    while time.monotonic() < deadline:
        shares.append(listen(runner))
    quiet_share = statistics.fmean(shares)
    return Diagnosis(
        host=host,
        features=tuple(sorted(session.features)),
        unknown_features=unknown,
        forms=forms,
        clock=host.clock,
        clock_reason=session.core.clock.reason,
        core_ghz=round(cycles_per_second(runner) / 1e9, 2),
        cpus=tuple(separate_cores(runner, session.cpus, listen)),
        quiet_share=round(quiet_share, 3),
        canary_rate=round(1 / float(canary.baseline[0]), 2) if canary.baseline is not None else None,
        warnings=_warnings(host, quiet_share, canary.baseline is not None),
    )


def unknown_features(target: Target, features: frozenset[str]) -> tuple[str, ...]:
    def unused(names: frozenset[str], forms: Iterable[Form]) -> frozenset[str]:
        return names - {name for form in forms for need in form.features for name in need.split("|")}

    # Listing every form takes seconds, and is seldom needed.
    doubtful = unused(features, target.forms_within(features))
    return tuple(sorted(doubtful and unused(doubtful, target.forms)))


def _warnings(host: Host, quiet_share: float, has_baseline: bool) -> tuple[str, ...]:
    if host.emulated:
        return ("This is an emulator, so its figures say nothing about any CPU.",)
    warnings = []
    if not has_baseline:
        warnings.append(
            "The core was never without a neighbour, so no figure can be stable. "
            "Stop other programs, or try another core with --cpu."
        )
    elif quiet_share < _NOISY_SHARE:
        warnings.append(
            "Something else shares this core most of the time, so sweeps will be slow. "
            "Stop other programs, or try another core with --cpu."
        )
    if "mitigated" in (host.store_bypass or ""):
        warnings.append("Speculative store bypass is off, which slows chains through memory.")
    return tuple(warnings)
