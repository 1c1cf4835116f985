"""Runs llvm-tblgen on a checkout, and keeps its answers until a TableGen file changes."""

import gzip
import hashlib
import os
import tempfile
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from opbench.bench.llvm import records
from opbench.bench.llvm.checkout import Checkout
from opbench.bench.llvm.tools import run_tool, version_of
from opbench.results.reports.progress import progress_bar
from opbench.results.store.files import write_atomically
from opbench.targets.errors import OpbenchError

RECORDS, INSTRUCTIONS, SUBTARGET = "dump-json", "gen-instr-info", "gen-subtarget"

# A debug build takes minutes.
_TIME_LIMIT_SECONDS = 1800
_ANSWERS_KEPT = 40


def generate(program: str, checkout: Checkout, actions: Sequence[str]) -> list[str]:
    """The output of each action. They run side by side where there are CPUs for it."""
    key = _key(program, checkout)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(cpus) as pool, progress_bar("llvm-tblgen", len(actions), "passes", 2) as bar:
        answers = [pool.submit(_cached, program, checkout, action, key) for action in actions]
        while running := wait(answers, timeout=1).not_done:
            bar.update(len(answers) - len(running) - bar.done)
    return [answer.result() for answer in answers]


def _key(program: str, checkout: Checkout) -> str:
    digest = hashlib.sha256(f"{version_of(program)} {records.KEPT}".encode())
    for path in (*checkout.files.values(), *sorted(checkout.includes.rglob("*.td"))):
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:24]


def _cached(program: str, checkout: Checkout, action: str, key: str) -> str:
    path = user_cache_path("opbench") / "llvm-tblgen" / f"{key}.{action}.gz"
    with suppress(OSError, EOFError, zlib.error):
        answer = gzip.decompress(path.read_bytes())
        path.touch()
        return answer.decode(errors="replace")
    answer = _run(program, checkout, action)
    with suppress(OSError, OpbenchError):  # A cache that cannot be written costs only time.
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, answer)
        for old in sorted(path.parent.glob("*.gz"), key=os.path.getmtime)[:-_ANSWERS_KEPT]:
            old.unlink()
    return answer.decode(errors="replace")


def _run(program: str, checkout: Checkout, action: str) -> bytes:
    main = checkout.folder / f"{checkout.backend.name}.td"
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output")
        options = [f"-{action}", f"-I{checkout.folder}", f"-I{checkout.includes}", "-o", str(output)]
        done = run_tool(program, [*options, str(main.absolute())], seconds=_TIME_LIMIT_SECONDS)
        if done.returncode < 0:
            raise OpbenchError(
                f"{program} -{action} died of signal {-done.returncode}; it needs 3 GB of memory"
            )
        if done.returncode or not output.exists():
            lines = [line for line in done.stderr.splitlines() if "error" in line] or [done.stderr.strip()]
            raise OpbenchError(
                f"{program} -{action} refuses the source: {lines[0][:400]}. "
                "If the source is sound, give --llvm-tblgen one that was built from it"
            )
        return records.abridge(output.read_bytes()) if action == RECORDS else output.read_bytes()
