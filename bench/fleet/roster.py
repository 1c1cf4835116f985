"""Follows which workers a cluster has."""

import asyncio
import time
from typing import Any

from distributed import Client

from opbench.bench.fleet.remote import Remote
from opbench.targets.errors import OpbenchError

SILENCE_SECONDS = 30.0
"""A worker or a scheduler that is not heard from for this long counts as gone."""


class Roster:
    def __init__(self, client: Client) -> None:
        self._client, self._address = client, client.scheduler.address
        self.present: dict[str, Remote] = {}
        self._heard: dict[str, tuple[float, float]] = {}
        """The last heartbeat's time by the scheduler's clock, and by ours."""

    async def look(self) -> list[Remote]:
        """The workers that are new. Those that have gone are told so. Raises if the scheduler has gone."""
        workers, now = await self._workers(), time.monotonic()
        for key in self.present.keys() - workers.keys():
            self.present.pop(key).lose("it died or left the cluster")
            del self._heard[key]
        new = []
        for key, (address, worker) in workers.items():
            if key not in self.present:
                name = worker["name"] if isinstance(worker["name"], str) else address
                self.present[key] = Remote(self._client, address, name, may_restart=bool(worker["nanny"]))
                new.append(self.present[key])
            if key not in self._heard or self._heard[key][0] != worker["last_seen"]:
                self._heard[key] = worker["last_seen"], now
            elif now > self._heard[key][1] + SILENCE_SECONDS:
                self.present[key].lose(f"it has been silent for {SILENCE_SECONDS:g} s")
        return new

    async def _workers(self) -> dict[str, tuple[str, Any]]:
        try:
            if self._client.status != "running":
                raise ConnectionError("the connection was closed")
            identity = await asyncio.wait_for(self._client.scheduler.identity(n_workers=-1), SILENCE_SECONDS)
        except OSError as error:
            reason = str(error) or f"silent for {SILENCE_SECONDS:g} s"
            raise OpbenchError(f"lost the scheduler at {self._address}: {reason}") from None
        # A worker on a fixed port comes back with its old address, but with a new folder.
        return {
            f"{address} {worker['local_directory']}": (address, worker)
            for address, worker in identity["workers"].items()
        }
