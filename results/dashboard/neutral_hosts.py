"""Numbers in place of host names, since a site is made to be published."""

from collections.abc import Collection, Sequence
from dataclasses import replace as replace_field

from msgspec.structs import replace

from opbench.results.analysis.sources import Source, began
from opbench.results.records.run import FormResult


class _Numbers(dict[str, str]):
    def __missing__(self, name: str) -> str:
        self[name] = str(len(self) + 1)
        return self[name]

    def of(self, names: str | None) -> str | None:
        """A run that a fleet shared out lists its machines."""
        return names and ", ".join(self[name] for name in names.split(", "))


def with_numbered_hosts(runs: Sequence[Source]) -> list[Source]:
    """In the order of their first runs, so that a host keeps its number as the site grows."""
    numbers = _Numbers()
    return [_numbered(run, numbers) for run in sorted(runs, key=lambda run: began(run.header))]


def _numbered(run: Source, numbers: _Numbers) -> Source:
    def signed(form: FormResult) -> FormResult:
        if not any(figure.machine for figure in (*form.latency, *form.throughput)):
            return form
        return replace(
            form,
            latency=tuple(replace(x, machine=numbers.of(x.machine)) for x in form.latency),
            throughput=tuple(replace(x, machine=numbers.of(x.machine)) for x in form.throughput),
        )

    def forms(names: Collection[str]) -> list[FormResult]:
        return list(map(signed, run.forms(names)))

    host = replace(run.header.host, name=numbers.of(run.header.host.name))
    return replace_field(run, header=replace(run.header, host=host), forms=forms)
