"""Records this CPU's times of the mixes of a small search for ports, with what they give, as test data.

    python tests/benchmarks/record_mixes.py tests/bench/ports/recordings/zen5.json.gz

Read the ports that it prints before you commit the file: the tests hold every later rule to them.
"""

import argparse
import gzip
import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from opbench.bench.engine.budget import TimeBudget
from opbench.bench.host import topology
from opbench.bench.ports.host_machine import HostMachine, candidates
from opbench.bench.sweep.choice import swept_forms
from opbench.bench.sweep.options import Options
from opbench.bench.sweep.session import Session
from opbench.targets.target import unmet
from support.recorded_mixes import RecordedMachine

MNEMONICS = """andn cmp lea mov movsx imul pdep rorx popcnt vandnpd vaddpd vmulpd vpabsb vpackssdw
vpshufb vpsllvd vblendvpd vfmadd132pd vmovmskpd vmovq vmovapd kmovq kaddb"""
FORMS = """
add reg64, reg64; imul reg64, reg64; pdep reg64, reg64, reg64; shl reg64, imm8; mov reg64, reg64; jne rel32;
mov reg64, mem64; mov mem64, reg64; add mem64, reg64; add reg64, mem64; vmovups mem128, xmm;
vmovups ymm, mem256;
vpaddd ymm, ymm, ymm; vpaddd zmm, zmm, zmm; vaddps zmm, zmm, mem512; vfmadd231ps ymm, ymm, ymm;
vdivps ymm, ymm, ymm; cvtsi2sd xmm, reg64; vpmovmskb reg32, ymm; vcomiss xmm, xmm; vhaddps xmm, xmm, xmm
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", type=Path)
    args = parser.parse_args()
    with Session(Options(clock="calibrated")) as session, topology.pinned(session.cpus[0]):
        core, target = session.core, session.target
        core.engine.watch.begin(TimeBudget(60))
        real = HostMachine(core.sampler, core.engine, core.compiler)
        simple = [x for x in swept_forms(target, session.features) if x.mnemonic in MNEMONICS.split()]
        forms = map(target.form, map(str.strip, FORMS.split(";")))
        data = {"cpu": session.host.core, "nop": real.nop, "plain": real.plain}
        shapes = {}
        data["candidates"] = [
            x._replace(shape=shapes.setdefault(x.shape, len(shapes)))
            for x in candidates(target.idioms, simple)
        ]
        data["forms"] = [form.name for form in forms if not unmet(form.features, session.features)]
        layout, data["found"] = RecordedMachine(data, real).search()
    data["layout"] = json.loads(layout.to_text())
    args.path.write_bytes(gzip.compress(json.dumps(data, indent=0).encode(), mtime=0))
    for name, found in (data["layout"] | data["found"]).items():
        print(name, *found, sep="; ")


if __name__ == "__main__":
    main()
