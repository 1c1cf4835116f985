"""Dask's scheduler and worker as opbench starts them: on loopback, with TLS, and as still as can be."""

from typing import Any

from distributed import Scheduler, Security, Worker

LOOPBACK = "127.0.0.1"

CONFIG: dict[str, Any] = {
    # Nothing should wake many times a second beside the measured code.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "10s",
    "distributed.admin.tick.cycle": "10s",
    "distributed.admin.system-monitor.interval": "60s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    # What the user has set up for other clusters must not open a port in this one, or end it.
    "distributed.scheduler.preload": [],
    "distributed.scheduler.contact-address": None,
    "distributed.scheduler.idle-timeout": None,
    "distributed.worker.preload": [],
    "distributed.worker.lifetime.duration": None,
}


def mutual_tls(certificate: str, key: str) -> Security:
    """Loopback alone would let any user of the machine run code as this one."""
    roles = ("client", "scheduler", "worker")
    return Security(
        require_encryption=True,
        tls_ca_file=certificate,
        **{f"tls_{role}_cert": certificate for role in roles},
        **{f"tls_{role}_key": key for role in roles},
    )


class _WithoutHttp:
    def start_http_server(self, *_: object, **__: object) -> None:
        """Even with `dashboard=False`, Dask would serve logs and a proxy, with no TLS."""


class QuietScheduler(_WithoutHttp, Scheduler):  # type: ignore[misc]
    def __init__(self, security: Security, folder: str) -> None:
        super().__init__(
            host=LOOPBACK, port=0, protocol="tls", security=security, dashboard=False, local_directory=folder
        )
        for name in ("idle-timeout", "no-workers-timeout"):
            self.periodic_callbacks.pop(name, None)


class QuietWorker(_WithoutHttp, Worker):  # type: ignore[misc]
    def __init__(self, scheduler_port: int, port: int, contact_port: int, **options: object) -> None:
        super().__init__(
            f"tls://{LOOPBACK}:{scheduler_port}",
            host=LOOPBACK,
            port=port,
            contact_address=f"tls://{LOOPBACK}:{contact_port}",
            protocol="tls",
            nthreads=1,
            memory_limit=0,
            **options,
        )
