"""On the PYTHONPATH of a fleet's worker, this lets one machine stand in for several.

The agent still measures. It takes its name and microcode from the environment, logs each result in the
folder `STAND_IN`, and stalls after a few forms if the file `stall-NAME` is there.
"""

import os
import sys
import time
from pathlib import Path

FORMS_BEFORE_STALLING = 3


def _disguise(name, microcode):
    from opbench.bench.host import topology

    read_text = topology.read_text

    def disguised(path):
        if str(path).endswith("boot_id"):
            return f"boot of {name}"
        if str(path) == "/proc/cpuinfo":
            return "\n\n".join(f"{cpu}\nmicrocode: {microcode}" for cpu in read_text(path).split("\n\n"))
        return read_text(path)

    system = os.uname()
    topology.read_text, os.uname = disguised, lambda: os.uname_result((system[0], name, *system[2:]))


def _hurry():
    """On a busy machine, each sweep would otherwise wait seconds for quiet."""
    from opbench.bench.probe import table
    from opbench.bench.sweep import session

    session._MOST_WAIT = session.MOST_APART = 0.02
    session._FORMS_IN_A_BATCH = 1  # So that a sweep of a few forms can be stopped halfway.
    table.PROBES = table.PROBES[:1]


def _watch(folder, name):
    from opbench.bench.sweep import session

    measure = session.Session.measure

    def watched(self, forms):
        stall, seen = folder / f"stall-{name}", set()
        for result in measure(self, forms):
            if result.form not in seen:
                seen.add(result.form)
                with open(folder / "log", "a") as log:
                    print(name, os.getpid(), result.form, sep="\t", file=log)
            stalls = len(seen) == FORMS_BEFORE_STALLING and stall.exists()
            time.sleep(1.01 * stalls)  # So that the results so far are sent.
            yield result
            if stalls:
                stall.unlink()
                (folder / f"stalled-{name}").write_text(f"{os.getppid()}\n")
                while not (folder / f"stall-over-{name}").exists():
                    time.sleep(0.05)

    session.Session.measure = watched


if "sweep" in sys.orig_argv:
    _hurry()
elif "opbench.bench.fleet.agent" in sys.orig_argv:
    if "STAND_IN_NAME" in os.environ:
        _disguise(os.environ["STAND_IN_NAME"], os.environ["STAND_IN_MICROCODE"])
    _hurry()
    _watch(Path(os.environ["STAND_IN"]), os.environ.get("STAND_IN_NAME", "here"))
