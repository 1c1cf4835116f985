"""Records this CPU's timings of a few telling forms, with the figures that they give, as test data.

    python tests/benchmarks/record_timings.py tests/bench/figures/recordings/zen5.json.gz

Read the figures that it prints before you commit the file: the tests hold every later rule to them.
"""

import argparse
import gzip
import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from opbench.bench.engine.budget import TimeBudget
from opbench.bench.figures.measuring import measure
from opbench.bench.sweep.options import Options
from opbench.bench.sweep.session import MOST_APART, Session
from opbench.targets.target import unmet
from support.recordings import Recording, key_of, row_of

FORMS = """
add reg64, reg64; adc reg64, reg64; imul reg64, reg64; mul reg64; div reg64; popcnt reg64, reg64;
xor reg32, reg32; mov reg64, reg64; mov reg64, mem64; add mem64, reg64; lock add mem64, reg64;
xchg reg64, reg64; shld reg64, reg64, imm8; fadd st0, st; paddb xmm, xmm; orps xmm, xmm; mulpd xmm, xmm;
haddps xmm, xmm; cvtsi2sd xmm, reg64; pmullw xmm, xmm; vextractf128 xmm, ymm, imm8;
vfmadd231pd ymm, ymm, ymm; vpgatherdd ymm, vm32y, ymm; vpaddd zmm{k}, zmm, zmm;
vpternlogd zmm, zmm, zmm, imm8; vpcompressd zmm{k}{z}, zmm; vpcmpd k, xmm, mem128, imm8
"""


class Recorder:
    def __init__(self, core):
        self.core, self.rows = core, {}

    def start(self, requests):
        return requests, self.core.start(requests)

    def first_timings(self, series):
        return self.core.first_timings(series[1])

    def timings(self, series):
        timings = self.core.timings(series[1])
        self.rows.update(zip(map(key_of, series[0]), map(row_of, timings), strict=True))
        return timings


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", type=Path)
    args = parser.parse_args()
    with Session(Options(clock="calibrated")) as session:
        session.core.engine.watch.begin(TimeBudget(60, apart=MOST_APART))
        forms = map(session.target.form, map(str.strip, FORMS.split(";")))
        names = [form.name for form in forms if not unmet(form.features, session.features)]
        catalogue, recorder = session.core.catalogue(), Recorder(session.core)
        measure(catalogue.library.forms(names), catalogue, recorder)
        data = {"cpu": session.host.core, "features": sorted(session.features), "forms": names}
    data |= {"longest_burst": catalogue.longest_burst, "timings": recorder.rows}
    data["figures"] = Recording(data).figures()
    args.path.write_bytes(gzip.compress(json.dumps(data, indent=0).encode(), mtime=0))
    for form, figures in data["figures"].items():
        print(form, *figures.pop("traits"), sep="; ")
        for name, (cycles, kind, is_stable) in figures.items():
            print(f"    {name}: {'≤' * (kind == 'at_most')}{cycles}{' ?' * (not is_stable)}")


if __name__ == "__main__":
    main()
