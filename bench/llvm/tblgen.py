"""Runs llvm-tblgen on a checkout, and keeps its answers until a TableGen file changes."""

import gzip
import hashlib
import os
import subprocess
import tempfile
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from opbench.bench.llvm import records
from opbench.bench.llvm.checkout import Checkout
from opbench.bench.llvm.tools import version_of
from opbench.results.reports.progress import progress_bar
from opbench.results.store.files import write_atomically
from opbench.snippets.child import end_with_parent
from opbench.targets.errors import OpbenchError
from opbench.targets.home import cache_folder

RECORDS, INSTRUCTIONS, SUBTARGET = "dump-json", "gen-instr-info", "gen-subtarget"

# A debug build takes minutes.
_TIME_LIMIT_SECONDS = 1800
_ANSWERS_KEPT = 40
_POLL_SECONDS = 0.02


def generate(program: str, checkout: Checkout, actions: Sequence[str]) -> list[str]:
    """The output of each action. They run side by side where there are CPUs for it."""
    key, folder = _key(program, checkout), cache_folder()
    paths = {action: folder and folder / "llvm-tblgen" / f"{key}.{action}.gz" for action in actions}
    answers = {action: answer for action, path in paths.items() if path and (answer := _cached(path))}
    for action, answer in _run(program, checkout, [x for x in actions if x not in answers]):
        answers[action] = answer
        if path := paths[action]:
            _keep(path, answer)
    return [answers[action].decode(errors="replace") for action in actions]


def _key(program: str, checkout: Checkout) -> str:
    digest = hashlib.sha256(f"{version_of(program)} {records.KEPT}".encode())
    for path in (*checkout.files.values(), *sorted(checkout.includes.rglob("*.td"))):
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:24]


def _cached(path: Path) -> bytes | None:
    with suppress(OSError, EOFError, zlib.error):
        answer = gzip.decompress(path.read_bytes())
        path.touch()
        return answer
    return None


def _keep(path: Path, answer: bytes) -> None:
    with suppress(OSError, OpbenchError):  # A cache that cannot be written costs only time.
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, answer)
        for old in sorted(path.parent.glob("*.gz"), key=os.path.getmtime)[:-_ANSWERS_KEPT]:
            old.unlink()


def _run(program: str, checkout: Checkout, waiting: list[str]) -> Iterator[tuple[str, bytes]]:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    running: list[_Pass] = []
    with ExitStack() as stack, progress_bar("llvm-tblgen", len(waiting), "passes", 2) as bar:
        while waiting or running:
            time.sleep(_POLL_SECONDS if running else 0)
            ended = [one for one in running if one.has_ended()]
            running = [one for one in running if one not in ended]
            while waiting and len(running) < cpus:
                running.append(stack.enter_context(closing(_Pass(program, checkout, waiting.pop(0)))))
            bar.update(len(ended))
            yield from ((one.action, one.answer()) for one in ended)


class _Pass:
    """However opbench ends, it leaves neither this process nor its output, whose files have no name."""

    def __init__(self, program: str, checkout: Checkout, action: str) -> None:
        self.action, self._name = action, f"{program} -{action}"
        main = (checkout.folder / f"{checkout.backend.name}.td").absolute()
        self._output, self._messages = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._deadline = time.monotonic() + _TIME_LIMIT_SECONDS
        self._process = subprocess.Popen(
            [program, f"-{action}", f"-I{checkout.folder}", f"-I{checkout.includes}", main],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._messages,
            preexec_fn=partial(end_with_parent, os.getpid()),
        )

    def has_ended(self) -> bool:
        if time.monotonic() > self._deadline:
            raise OpbenchError(f"{self._name} gave no answer in {_TIME_LIMIT_SECONDS} s")
        return self._process.poll() is not None

    def answer(self) -> bytes:
        self._output.seek(0)
        self._messages.seek(0)
        output, messages = self._output.read(), self._messages.read().decode(errors="replace")
        if (status := self._process.returncode) < 0:
            raise OpbenchError(f"{self._name} died of signal {-status}; it needs 4 GB of memory")
        if status or not output:
            lines = [line for line in messages.splitlines() if "error" in line] or [messages.strip()]
            raise OpbenchError(
                f"{self._name} refuses the source: {lines[0][:400]}. "
                "If the source is sound, give --llvm-tblgen one that was built from it"
            )
        return records.abridge(output) if self.action == RECORDS else output

    def close(self) -> None:
        with self._process, self._output, self._messages:
            self._process.kill()
