"""Machines that time alike, and the one run that they fill."""

from collections.abc import Hashable, Iterable, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from opbench.bench.fleet.messages import Profile
from opbench.results.records.run import FormResult, Host, Probed
from opbench.results.store.store import Store


def likeness(profile: Profile) -> Hashable:
    """Equal for workers whose figures belong in one run. A hypervisor may hide a model's features."""
    host = profile.header.host
    cpu = host.target, host.cpu, host.core, host.microcode, profile.model
    return cpu, profile.features, host.vector_bits, host.clock, host.emulated


def shared_host(hosts: dict[str, Host]) -> Host:
    """The machines, by name, as one host. Where they differ, it lists what they have."""
    everyone = list(hosts.values())

    def listed(values: Iterable[str | None]) -> str:
        return " | ".join(sorted({value for value in values if value}))

    def merged(field: str) -> dict[str, str]:
        tables = [getattr(host, field) for host in everyone]
        return {key: listed(table.get(key) for table in tables) for table in tables for key in table}

    return replace(
        everyone[0],
        name=", ".join(sorted(hosts)),
        kernel=listed(host.kernel for host in everyone) or None,
        hypervisor=listed(host.hypervisor for host in everyone) or None,
        smt=listed(host.smt for host in everyone) or None,
        store_bypass=listed(host.store_bypass for host in everyone) or None,
        mitigations=merged("mitigations"),
        details=merged("details"),
    )


class Group:
    def __init__(self, store: Store, profile: Profile, title: str) -> None:
        self.title, self.forms = title, profile.forms
        self.waiting = list(profile.forms)
        """The forms that are in nobody's share."""
        self.done: set[str] = set()
        self.hosts: dict[str, Host] = {}
        """The machines that have measured for it."""
        self.quiet_shares: list[float] = []
        """Of each share of the forms. The run is as doubtful as its busiest machine."""
        self.is_probed = False
        self._store = store
        # The workers' clocks need not agree, and history is ordered by this time.
        created = datetime.now(UTC).isoformat(timespec="seconds")
        self.id = store.begin(replace(profile.header, created=created))

    @property
    def is_complete(self) -> bool:
        return len(self.done) == len(self.forms)

    def deal(self, machines: int) -> list[list[str]]:
        """Empties `waiting` into shares, card by card, since slow forms stand together."""
        waiting, self.waiting = self.waiting, []
        return [waiting[first::machines] for first in range(min(machines, len(waiting)))]

    def take_back(self, share: Sequence[str]) -> None:
        self.waiting += [form for form in share if form not in self.done]

    def add(self, results: Sequence[FormResult], machine: str, host: Host) -> None:
        self._store.add(self.id, (_signed(result, machine) for result in results))
        self.done.update(result.form for result in results)
        if machine not in self.hosts:
            self.hosts[machine] = host
            self._store.update(replace(self._store.load(self.id), host=shared_host(self.hosts)))

    def add_structure(self, structure: tuple[Probed, ...]) -> None:
        self.is_probed = True
        self._store.update(replace(self._store.load(self.id), structure=structure))

    def finish(self, is_cut_short: bool = False) -> None:
        """Puts the forms, which have arrived shuffled, in a sweep's order."""
        run, order = self._store.load(self.id), {form: at for at, form in enumerate(self.forms)}
        forms = tuple(sorted(run.forms, key=lambda result: order[result.form]))
        run = replace(run, quiet_share=min(self.quiet_shares, default=None))
        self._store.update(replace(run, forms=forms, partial=is_cut_short or not self.is_complete))


def _signed(result: FormResult, machine: str) -> FormResult:
    return replace(
        result,
        latency=tuple(replace(figure, machine=machine) for figure in result.latency),
        throughput=tuple(replace(figure, machine=machine) for figure in result.throughput),
    )
