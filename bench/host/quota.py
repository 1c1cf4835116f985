"""How many CPUs' worth of time this process's control groups allow it (see cgroups(7))."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from opbench.bench.host.topology import read_text


def cpu_quota(own: Path = Path("/proc/self")) -> float:
    """The tightest limit of its group and those above it, or infinity."""
    quotas = [math.inf]
    for folder in _folders(own):
        # Version 2 has both numbers in one file, and says `max` for no limit. Version 1 says -1.
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        with suppress(ValueError):
            quota, period = map(int, " ".join(read_text(folder / name) or "" for name in names).split())
            quotas += [quota / period] if quota > 0 else []
    return min(quotas)


def usable_cores(cores: int) -> int:
    """A worker beyond the quota would only get the others throttled."""
    return max(1, int(min(cores, cpu_quota() + 0.5)))


def _folders(own: Path) -> Iterator[Path]:
    groups: dict[str, PurePosixPath] = {}
    for line in (read_text(own / "cgroup") or "").splitlines():
        _, controllers, path = line.split(":", 2)
        groups |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
    for line in (read_text(own / "mountinfo") or "").splitlines():
        mount, _, about = (part.split() for part in line.partition(" - "))
        is_first_version = about[0] == "cgroup" and "cpu" in about[-1].split(",")
        if group := groups.get("cpu" if is_first_version else "" if about[0] == "cgroup2" else "none"):
            # A container sees only its own part of the tree, mounted as the root.
            root, place = (re.sub(r"\\(\d{3})", lambda x: chr(int(x[1], 8)), field) for field in mount[3:5])
            below = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
            yield from (Path(place, part) for part in (below, *below.parents))
