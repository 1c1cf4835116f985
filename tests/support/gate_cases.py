"""Histories that a gate must not pass, for the tests of the commands and of the site."""

from typing import NamedTuple

from msgspec.structs import replace

from opbench.results.records.run import FormResult, Status, Throughput
from support.histories import date, host
from support.runs import form, latency, run

AES = "aesenc xmm, xmm"
NAMES = [AES, *(f"op{number} reg64, reg64" for number in range(49))]


def timed(name, factor=1, stable=True):
    latencies = (latency(3.0 * factor, source, stable=stable) for source in ("op1", "op2", "op3"))
    return form(name, *latencies, Throughput(cycles=1.0 * factor, stable=stable))


def failed(name):
    return FormResult(form=name, status=Status.FAILED, reason="it faults with SIGILL")


def night(day, *changed, names=NAMES, narrowed=False, partial=False, **host_fields):
    """A sweep of 50 forms with 200 figures, of which `changed` replace the usual ones."""
    forms = {name: timed(name) for name in names} | {one.form: one for one in changed}
    settings = {"only": "[]"} if narrowed else {}
    where = host(**host_fields)
    return run(*forms.values(), host=where, created=date(day), partial=partial, settings=settings)


def good(nights):
    return [night(day) for day in range(nights)]


def noisy(day, factor=2):
    return night(day, *(timed(name, factor, stable=False) for name in NAMES))


def with_three_stable_figures(day):
    return replace(noisy(day), forms=(replace(timed(AES), throughput=()), *noisy(day).forms[1:]))


def fleet(day):
    for name in ("ash", "birch", "cedar"):
        updated = name == "birch" and day >= 5
        yield night(day, timed(AES, 1 + updated), name=name, microcode="0x11" if updated else "0x10")


class Case(NamedTuple):
    runs: list
    verdict: str
    coverage: tuple[int, int]
    says: tuple[str, ...]
    """Words of every report, and of the site."""


REGRESSED = [*good(3), night(3, timed(AES, 2)), night(4, timed(AES, 2))]
UNSTABLE, STOPPED = ("Too many figures are unstable", "opbench doctor"), ("was stopped", "sweep --resume")
CASES = {
    "unstable nights": Case([*good(5), *map(noisy, range(5, 12))], "inconclusive", (0, 200), UNSTABLE),
    "a sliver": Case([*good(5), with_three_stable_figures(5)], "inconclusive", (3, 200), ("1.5%", *UNSTABLE)),
    "stopped": Case(
        [*good(5), night(5, names=NAMES[1:], partial=True)], "inconclusive", (196, 200), (*STOPPED, AES)
    ),
    "empty": Case([*good(5), night(5, names=[])], "inconclusive", (0, 200), ("200 missing", AES)),
    "lost figures": Case(
        [*good(5), night(5, *(replace(timed(name), latency=()) for name in NAMES))],
        "inconclusive",
        (50, 200),
        ("150 missing", "latency op1"),
    ),
    "narrow runs": Case(
        [night(day, names=[NAMES[day]], narrowed=True) for day in range(4)],
        "inconclusive",
        (0, 16),
        ("No figure has a history",),
    ),
    "fault": Case([*good(5), night(5, failed(AES))], "regression", (196, 200), ("began to fail", "SIGILL")),
    "slower, then failed": Case(
        [*REGRESSED, night(5, failed(AES))], "regression", (196, 200), ("got slower", "began to fail")
    ),
    "slower, then left out": Case(
        [*REGRESSED, night(5, names=NAMES[1:])], "regression", (196, 200), ("got slower", AES)
    ),
    "one host of three": Case(
        [one for day in range(8) for one in fleet(day)],
        "regression",
        (800, 800),
        ("host birch: 1 form got slower", "microcode", "0x11"),
    ),
}
