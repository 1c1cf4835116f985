"""The size of the site of one sweep, some tables and LLVM's model, and how fast its search answers."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from opbench.bench import api
from support.browser import PROGRAMS, chromium, visit

AVX512_FORMS = 13_512
"""So many forms had figures in a sweep of a CPU with AVX-512."""
TYPED = ("vaddps zmm {k}, zmm, zmm", "zmm {k}", "imulq %rbx, %rax", "_mm256_fmad_ps", "vfmadd*ps ymm")
_TIME_KEYS = """text => [...text].map((_, at) => {
    const input = document.querySelector("input[type=search]"), start = performance.now();
    input.value = text.slice(0, at + 1);
    input.dispatchEvent(new Event("input"));
    return performance.now() - start;
})"""


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", help="a sweep's JSON")
    parser.add_argument(
        "tables", nargs="*", type=Path, help="CSV files of uops.info, each named after its core"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OPBENCH_STORE"], site = f"{folder}/store.sqlite", Path(folder, "site")
        sweep = api.import_run(args.sweep)
        for table in args.tables:
            api.import_run(table, core=table.stem)
        api.check(sweep)
        subprocess.run([sys.executable, "-m", "opbench.bench", "dashboard", "-o", site], check=True)
        total, data, forms = (
            megabytes(site),
            megabytes(site / "data"),
            sum(x.status == "measured" for x in sweep.forms),
        )
        print(f"{total:.1f} MB, of which {data:.1f} are data, with a sweep of {forms:,} forms")
        scaled = total + data * (AVX512_FORMS / forms - 1)
        print(f"{scaled:.1f} MB if all the data grew as the sweep does to {AVX512_FORMS:,} forms")
        with chromium(next(filter(None, map(shutil.which, PROGRAMS)))) as browser:
            visit(page := browser.new_page(), site, "table.html")
            delays = sorted(delay for text in TYPED for delay in page.evaluate(_TIME_KEYS, text))
        print(f"A key takes {delays[len(delays) // 2]:.0f} ms at the median, and {delays[-1]:.0f} at worst")
    return int(scaled >= 30)


if __name__ == "__main__":
    sys.exit(main())
