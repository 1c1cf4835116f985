"""Reads the hosts that `--ssh` names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from opbench.targets.errors import InputError

MAX_HOSTS = 100
"""Each takes about eight of the usual 1,024 file descriptors."""

# A ProxyCommand or `Match exec` in the user's SSH configuration puts these names into a shell command.
_HOST = re.compile(
    r"(?:(?P<user>\w[\w.@-]*)@)?"
    r"(?:(?P<name>\w[\w.-]*)|\[(?P<address>[0-9a-fA-F:.]+)\])"
    r"(?::(?P<port>[0-9]{1,5}))?",
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class SshHost:
    text: str = field(compare=False)
    """As the user wrote it."""
    name: str
    user: str | None = None
    port: int | None = None


def parse_hosts(lists: Sequence[str]) -> list[SshHost]:
    """Hosts parted by commas or lines, as in `--ssh "$(cat hosts)"`. One named twice counts once."""
    texts = (text.strip() for names in lists for text in re.split("[,\r\n]", names.lstrip("\ufeff")))
    hosts = list(dict.fromkeys(parse_host(text) for text in texts if text))
    if not 1 <= len(hosts) <= MAX_HOSTS:
        raise InputError(f"--ssh takes 1 to {MAX_HOSTS} hosts, not {len(hosts)}")
    return hosts


def parse_host(text: str) -> SshHost:
    match = _HOST.fullmatch(text)
    if not match or not 0 < int(match["port"] or 22) < 1 << 16:
        raise InputError(f"{text!r:.80} is not a host; write HOST, USER@HOST or USER@HOST:PORT")
    port = int(match["port"]) if match["port"] else None
    return SshHost(text, match["name"] or match["address"], match["user"], port)
