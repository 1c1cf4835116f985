"""What the coordinator asks of an agent, and what it answers."""

from dataclasses import dataclass

from opbench.bench.sweep.options import Options
from opbench.results.records.run import FormResult, Probed, Run


@dataclass(frozen=True, slots=True)
class Job:
    """The sweep that the user asked for. The answer is a `Profile`."""

    options: Options
    extensions: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    label: str | None = None
    probes: bool = False


@dataclass(frozen=True, slots=True)
class Profile:
    header: Run
    """The run that a sweep of this worker alone would begin."""
    model: str
    """The same text on any two cores that should time alike."""
    features: frozenset[str]
    boot: str
    """The same text for all that run on one kernel, in whatever container, and so may share a core."""
    forms: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Share:
    """Forms to measure. The answer is a `Slice`, as it is to each `More` that follows."""

    forms: tuple[str, ...]
    probes: bool = False
    """The core's structure is wanted too, and comes first."""


@dataclass(frozen=True, slots=True)
class More:
    pass


@dataclass(frozen=True, slots=True)
class Slice:
    results: tuple[FormResult, ...] = ()
    """A form comes again if it was measured again, and the later result is the better one."""
    is_last: bool = False
    is_waiting: bool = False
    """Another fleet is measuring on this machine."""
    quiet_share: float | None = None
    """As a run has it. Only the last slice tells."""
    structure: tuple[Probed, ...] = ()


Request = Job | Share | More
