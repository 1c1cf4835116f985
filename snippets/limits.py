"""Limits that a child process puts on itself."""

import resource


def lower_limit(kind: int, value: int) -> None:
    """Sets the hard limit too, and never above what the user has set."""
    limit = min(x for x in (value, *resource.getrlimit(kind)) if x != resource.RLIM_INFINITY)
    resource.setrlimit(kind, (limit, limit))


def limit_memory(headroom: int) -> None:
    """Lets this process's address space grow by so many bytes."""
    with open("/proc/self/statm", "rb", buffering=0) as statm:
        pages = int(statm.read().split()[0])
    lower_limit(resource.RLIMIT_AS, pages * resource.getpagesize() + headroom)
