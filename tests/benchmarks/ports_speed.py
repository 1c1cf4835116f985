"""Times `opbench ports` for the whole host, from an empty store and cache. Exits with 1 if it is slow."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from opbench.results.records import run_json
from opbench.results.records.run import Status

MOST_SECONDS = 300


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep the run, as JSON")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "OPBENCH_STORE": f"{folder}/store.sqlite", "XDG_CACHE_HOME": folder}
        started = time.monotonic()
        command = [sys.executable, "-m", "opbench.bench", "ports", "--json"]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
        seconds = time.monotonic() - started
    if done.returncode:
        return done.returncode
    if args.save:
        args.save.write_text(done.stdout)
    forms = [x for x in run_json.loads(done.stdout, "the output").forms if x.status is Status.MEASURED]
    for reason, count in Counter(x.ports_reason for x in forms if x.ports_reason).most_common(8):
        print(f"{count:5}  {reason}")
    found = sum(form.ports is not None for form in forms)
    print(f"{seconds:.0f} s with the sweep, for the ports of {found} of {len(forms)} forms")
    return 0 if seconds < MOST_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
