"""Sorts a cluster's workers into groups, and gives each machine a share of its group's forms.

One worker of a machine measures at a time, and uses its cores as a plain sweep does. The machine's other
workers stand by, since a hypervisor may hide that their CPUs are one core.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Coroutine, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from opbench.bench.fleet.cluster import Cluster
from opbench.bench.fleet.group import Group, likeness
from opbench.bench.fleet.messages import Job, More, Profile, Share
from opbench.bench.fleet.remote import Remote
from opbench.bench.fleet.report import Report
from opbench.bench.fleet.roster import Roster
from opbench.results.records.text import counted
from opbench.results.store.store import Store
from opbench.targets.errors import InputError, OpbenchError

_LOOK_SECONDS = 1.0
_MOST_FRUITLESS = 3
"""A machine is given up when this many of its workers in a row were lost with nothing measured."""


@dataclass(frozen=True, slots=True)
class _Member:
    remote: Remote
    profile: Profile
    machine: str
    group: Group


class Coordinator:
    def __init__(self, job: Job, each_host: bool, timeout: float, store: Store, report: Report) -> None:
        self._job, self._each_host, self._timeout = job, each_host, timeout
        self._store, self._report = store, report
        self.groups: dict[Hashable, Group] = {}
        self._members: list[_Member] = []
        self._machines: dict[tuple[str, str], str] = {}
        """Distinct names, by host name and boot."""
        self._busy: dict[str, Group] = {}
        """What each boot is measuring."""
        self._fruitless = Counter[str]()
        self._hope: dict[Group, float] = {}
        """Until when a nanny may yet bring one of its workers back."""
        self._finished: set[Group] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    async def sweep(self, cluster: Cluster) -> None:
        """However it ends, each run is stored as far as it got, and the workers are left as they were."""
        roster = Roster(cluster.client)
        try:
            await self._call_roll(roster, cluster.workers)
            await self._work(roster)
        finally:
            under_way = set(self._busy.values())
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await asyncio.gather(*(remote.leave() for remote in roster.present.values()))
            for group in set(self.groups.values()) - self._finished:
                group.finish(is_cut_short=group in under_way)

    async def _call_roll(self, roster: Roster, wanted: int) -> None:
        deadline = time.monotonic() + self._timeout
        await roster.look()
        while len(roster.present) < wanted and time.monotonic() < deadline:
            await asyncio.sleep(_LOOK_SECONDS / 4)
            await roster.look()
        remotes = list(roster.present.values())
        if len(remotes) < wanted:
            self._report.fail(
                f"after {self._timeout:g} s the cluster has {counted(len(remotes), 'worker')}, not {wanted}"
            )
        surveys = asyncio.gather(*map(self._survey, remotes))
        late: list[Remote] = []
        try:
            while not (await asyncio.wait([surveys], timeout=_LOOK_SECONDS))[0]:
                late += await self._look(roster)
        finally:
            surveys.cancel()
        answers = surveys.result()
        if answers and all(isinstance(answer, InputError) for answer in answers):
            raise InputError(str(answers[0]))
        for remote, answer in sorted(zip(remotes, answers, strict=True), key=lambda x: x[0].loss.done()):
            self._admit(remote, answer)
        for remote in late:
            self._spawn(self._welcome(remote))

    async def _work(self, roster: Roster) -> None:
        while True:
            for group in [group for group in self.groups.values() if group not in self._finished]:
                self._attend(group)
            if not self._tasks and len(self._finished) == len(self.groups):
                return
            pause = asyncio.ensure_future(asyncio.sleep(_LOOK_SECONDS))
            done, _ = await asyncio.wait([pause, *self._tasks], return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                self._tasks.discard(task)
                task.result()
            for remote in await self._look(roster):
                self._spawn(self._welcome(remote))

    async def _look(self, roster: Roster) -> list[Remote]:
        new = await roster.look()
        for remote in roster.present.values():
            if remote.needs_renewal:
                self._spawn(remote.renew())
        return new

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(asyncio.create_task(work))

    async def _survey(self, remote: Remote) -> Profile | OpbenchError:
        try:
            return await remote.survey(self._job, self._timeout)
        except OpbenchError as error:
            await remote.leave()
            return error

    async def _welcome(self, remote: Remote) -> None:
        self._admit(remote, await self._survey(remote))

    def _admit(self, remote: Remote, profile: Profile | OpbenchError) -> None:
        if isinstance(profile, OpbenchError):
            # Nothing is missed by the death of a worker whose machine has another.
            is_spare = remote.loss.done() and any(
                x.remote.host_name == remote.host_name for x in self._members
            )
            tell = self._report.note if is_spare else self._report.fail
            tell(f"cannot use worker {remote.name}: {profile}")
            return
        host = profile.header.host
        name = host.name or remote.name
        namesakes = sum(other == name for other, _ in self._machines)
        machine = self._machines.setdefault(
            (name, profile.boot), f"{name} ({namesakes + 1})" if namesakes else name
        )
        key = likeness(profile), machine if self._each_host else None
        if key not in self.groups:
            words = [machine * self._each_host, host.cpu, host.microcode and f"microcode {host.microcode}"]
            self.groups[key] = Group(self._store, profile, ", ".join(filter(None, words)))
            self._report.progress(self.groups[key])
        group = self.groups[key]
        peer = next((member for member in self._members if member.group is group), None)
        if peer and peer.profile.header.host.store_bypass != host.store_bypass:
            self._report.note(
                f"{machine} and {peer.machine} differ in speculative store bypass, which changes the"
                " latency of memory forms; --each-host keeps their figures apart"
            )
        self._members.append(_Member(remote, profile, machine, group))

    def _attend(self, group: Group) -> None:
        """Gives its waiting forms to its idle machines, or finishes it if nothing more can be done."""
        for member in self._members:
            if member.group is group and member.remote.loss.done():
                self._report.note(f"lost worker {member.remote.name}: {member.remote.loss.result()}")
                if member.remote.may_restart and self._fruitless[member.machine] < _MOST_FRUITLESS:
                    self._hope[group] = time.monotonic() + self._timeout
        self._members = [x for x in self._members if x.group is not group or not x.remote.loss.done()]
        able = [x for x in self._members if x.group is group and self._fruitless[x.machine] < _MOST_FRUITLESS]
        idle = {x.profile.boot: x for x in reversed(able) if x.profile.boot not in self._busy}
        if idle:
            for member, share in zip(idle.values(), group.deal(len(idle)), strict=False):
                probes = self._job.probes and not group.is_probed and group not in self._busy.values()
                self._busy[member.profile.boot] = group
                self._spawn(self._measure(member, share, probes))
        if group in self._busy.values():
            return
        if group.waiting:
            if able or time.monotonic() < self._hope.get(group, 0):
                return
            self._report.fail(f"no worker is left for {group.title}, so run {group.id} is partial")
        group.finish()
        self._finished.add(group)

    async def _measure(self, member: _Member, share: Sequence[str], probes: bool) -> None:
        remote, group = member.remote, member.group
        request: Share | More = Share(tuple(share), probes)
        self._fruitless[member.machine] += 1
        while True:
            try:
                piece = await remote.measure(request)
            except OpbenchError as error:
                await remote.leave()
                remote.lose(str(error))
                break
            if piece.is_waiting and isinstance(request, Share):
                self._report.note(f"waiting for another fleet's sweep of {member.machine}")
            if piece.results:
                self._fruitless[member.machine] = 0
                group.add(piece.results, member.machine, member.profile.header.host)
                self._report.progress(group)
            if piece.structure:
                group.add_structure(piece.structure)
            if piece.quiet_share is not None:
                group.quiet_shares.append(piece.quiet_share)
            if piece.is_last:
                break
            request = More()
        group.take_back(share)
        del self._busy[member.profile.boot]
