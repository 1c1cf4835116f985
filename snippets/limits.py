"""Limits that a child process puts on itself."""

import resource


def lowered(kind: int, value: int) -> int:
    """Never above what the user has set."""
    return min(x for x in (value, *resource.getrlimit(kind)) if x != resource.RLIM_INFINITY)


def lower_limit(kind: int, value: int) -> None:
    """Sets the hard limit too."""
    resource.setrlimit(kind, (lowered(kind, value),) * 2)


def limit_memory(headroom: int) -> None:
    """Lets this process's address space grow by so many bytes."""
    with open("/proc/self/statm", "rb", buffering=0) as statm:
        pages = int(statm.read().split()[0])
    lower_limit(resource.RLIMIT_AS, pages * resource.getpagesize() + headroom)
