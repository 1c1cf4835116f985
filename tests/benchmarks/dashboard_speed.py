"""How fast the dashboard builds, shows its table and filters it, with 10 CPUs of 30 whole sweeps each.

    python tests/benchmarks/dashboard_speed.py [STORE]

Making the sweeps takes some minutes. Name a STORE to keep them for the next time.
"""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from opbench.results.store.store import Store
from support.browser import PROGRAMS, chromium
from support.histories import form_names, sweep

CPUS, SWEEPS, FORMS = 10, 30, 3500

# Both end in a task after the next frame, so that they include layout and painting.
SHOWN = """() => new Promise((done) => {
    const look = () => document.querySelector(".grid tbody tr")
        ? setTimeout(() => done(performance.now())) : requestAnimationFrame(look);
    requestAnimationFrame(look);
})"""
TIME_KEYS = """() => {
    window.delays = [];
    addEventListener("keydown", (key) => requestAnimationFrame(
        () => setTimeout(() => delays.push(performance.now() - key.timeStamp))));
}"""


def fill(path):
    slowed = {name: 2 for name, _ in form_names(FORMS)[::20]}
    with Store(path) as store:
        for number in range(len(store.runs()), CPUS * SWEEPS):
            cpu, day = divmod(number, SWEEPS)
            store.save(sweep(day, FORMS, f"core{cpu}", slowed if day > 10 + cpu else None))
        return sum(len(x.latency) + len(x.throughput) for x in store.load(store.runs()[0].id).forms)


def build(store, site):
    start = time.perf_counter()
    command = [sys.executable, "-m", "opbench.bench", "dashboard", "-o", site]
    subprocess.run(
        command, env=os.environ | {"OPBENCH_STORE": str(store)}, check=True, stdout=subprocess.DEVNULL
    )
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024


def browse(site):
    """Milliseconds to show the table with every CPU in it, and to answer each key."""
    with chromium(next(filter(None, map(shutil.which, PROGRAMS)))) as browser:
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        page.goto((site / "table.html").as_uri())
        page.wait_for_selector(".chip")
        keys = page.eval_on_selector_all(".chip input", "boxes => boxes.map(box => box.value)")
        shown = []
        for _ in range(5):
            page.close()
            page = browser.new_page(viewport={"width": 1920, "height": 1080})
            page.goto(f"{(site / 'table.html').as_uri()}#cpus={','.join(keys)}", wait_until="commit")
            shown.append(page.evaluate(SHOWN))
        page.get_by_role("searchbox").focus()
        page.evaluate(TIME_KEYS)
        for query in ("vpmul ymm", "reg64", "*d"):
            for key in [*query, *["Backspace"] * len(query)]:
                page.keyboard.press(key)
                page.wait_for_timeout(250)
        return shown, page.evaluate("delays")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(sys.argv[1] if sys.argv[1:] else f"{scratch}/store.sqlite")
        site = Path(scratch, "site")
        figures = fill(store)
        seconds, memory = build(store, site)
        size = sum(path.stat().st_size for path in site.rglob("*")) / 2**20
        shown, delays = browse(site)
    print(f"{CPUS} CPUs × {SWEEPS} sweeps × {figures:,} figures of {FORMS:,} forms: a site of {size:.0f} MiB")
    results = [
        ("build, s", seconds, 60),
        ("build, peak MiB", memory, 2048),
        (f"table shown, median of {len(shown)}, ms", statistics.median(shown), 1000),
        (f"keystroke, median of {len(delays)}, ms", statistics.median(delays), 100),
        ("keystroke, slowest, ms", max(delays), 100),
    ]
    for name, value, target in results:
        print(f"{name:32} {value:8.1f}   target {target}{'' if value < target else '   MISSED'}")
    return any(value >= target for _, value, target in results)


if __name__ == "__main__":
    sys.exit(main())
