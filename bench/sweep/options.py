"""How to measure."""

from dataclasses import dataclass

from opbench.snippets.settings import Settings

MAX_SECONDS = 600.0


@dataclass(frozen=True)
class Options:
    cpu: int | None = None
    """The one CPU to use. By default a long job uses every core of one kind."""
    precision: str = "normal"
    clock: str = "auto"
    alignment: bool = False
    settings: Settings = ()
    max_seconds: float = MAX_SECONDS
    """After this long, a sweep neither waits for a quiet core nor returns to unstable figures."""
    apart: float = 0.0
    """Seconds that a stable figure's takes must span, if not as many as suit the number of forms."""
