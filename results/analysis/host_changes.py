"""What differs between the hosts and the settings of two runs."""

from typing import NamedTuple

from opbench.results.records.run import PORT_BLOCKERS, PORTS_ERROR, PORTS_FOUND, PORTS_FROM, Origin, Run
from opbench.results.records.run_json import host_to_json


class HostChange(NamedTuple):
    field: str
    before: str | None
    after: str | None


def host_changes(before: Run, after: Run) -> tuple[HostChange, ...]:
    old, new = _circumstances(before), _circumstances(after)
    # A model or another tool's table knows little of a host, and what it leaves out is no change.
    both_measured = before.origin is after.origin is Origin.MEASURED
    return tuple(
        HostChange(field, old.get(field), new.get(field))
        for field in old | new
        if old.get(field) != new.get(field) and (both_measured or (field in old and field in new))
    )


def _circumstances(run: Run) -> dict[str, str]:
    flat: dict[str, str] = {}
    chosen = {
        k: v
        for k, v in run.settings.items()
        if k not in (PORT_BLOCKERS, PORTS_ERROR, PORTS_FOUND, PORTS_FROM)
    }
    for key, value in (host_to_json(run.host) | {"settings": chosen}).items():
        if isinstance(value, dict):
            flat |= {f"{key}.{name}": text for name, text in value.items()}
        elif value:
            flat[key] = "yes" if value is True else str(value)
    return flat
