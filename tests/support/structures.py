"""Made-up runs with a core's structure."""

from opbench.results.records.run import PROBES_ONLY, Probed
from support.runs import run


def structure(queue=64, stable=True, penalty=15):
    curve = tuple((x, 300 + 300 * (x > queue)) for x in range(8, 160, 8))
    window = {"unit": "entries", "group": "window", "axis": "fillers"}
    return (
        Probed(name="store queue", value=queue, stable=stable, knee=queue, curve=curve, **window),
        Probed(name="loads in flight", note="at least 200: <b>registers</b> ran out first", **window),
        Probed(name="mispredict penalty", value=penalty, unit="cycles", group="front end"),
        Probed(name="L3 size", value=queue << 18, unit="bytes", group="memory", stable=False, shared=True),
        Probed(
            name="forwarding 2 to 2",
            value=7,
            unit="cycles",
            group="forwarding",
            curve=((0, 7), (1, 14)),
            outcomes=("forwarded", "failed"),
        ),
        Probed(name="fusion cmp + je", value=1, unit="slots", group="pairs"),
    )


def probed(day, *forms, host=None, **values):
    more = {"host": host} if host else {}
    settings = {} if forms else {PROBES_ONLY: "yes"}
    created = f"2026-03-{day:02}T00:00:00+00:00"
    return run(
        *forms, created=created, label=f"day{day}", settings=settings, structure=structure(**values), **more
    )
