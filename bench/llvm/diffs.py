"""Writes diffs for `git apply`, and tries them on a copy of the checkout."""

import difflib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from opbench.bench.llvm.checkout import Checkout
from opbench.targets.errors import InputError, OpbenchError


def require_git() -> None:
    if not shutil.which("git"):
        raise InputError("--patch proves its diff with `git apply`, and git is not on PATH; install it")


def diff_of(checkout: Checkout, name: str, text: str) -> bytes:
    path, old = checkout.path_of(name).encode(), checkout.files[name].read_bytes()
    new = text.replace("\n", "\r\n" if b"\r\n" in old else "\n").encode("utf-8", "surrogateescape")
    body = _hunks(old, new, b"a/" + path, b"b/" + path)
    return body and b"diff --git a/%b b/%b\n%b" % (path, path, body)


def new_file(name: str, text: str) -> bytes:
    path = name.encode()
    body = _hunks(b"", text.encode("utf-8", "surrogateescape"), b"/dev/null", b"b/" + path)
    return b"diff --git a/%b b/%b\nnew file mode 100644\n%b" % (path, path, body)


def _hunks(old: bytes, new: bytes, old_name: bytes, new_name: bytes) -> bytes:
    sides = old.splitlines(keepends=True), new.splitlines(keepends=True)
    lines = difflib.diff_bytes(difflib.unified_diff, *sides, old_name, new_name)
    return b"".join(x if x.endswith(b"\n") else x + b"\n\\ No newline at end of file\n" for x in lines)


@contextmanager
def patched_copy(checkout: Checkout, diff: bytes) -> Iterator[Checkout]:
    """Whatever fails with it fails the patch."""
    with tempfile.TemporaryDirectory() as folder:
        copy = replace(checkout, root=Path(folder, "llvm-project"))
        for name, original in checkout.files.items():
            path = copy.root / checkout.path_of(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, path)
        # git must find no repository, neither around the copy nor through its variables.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        environment["GIT_CEILING_DIRECTORIES"] = os.path.realpath(folder)
        command = ["git", "apply", "--whitespace=nowarn", "-"]
        done = subprocess.run(command, input=diff, cwd=copy.root, env=environment, capture_output=True)
        if done.returncode:
            raise OpbenchError(f"the patch does not apply: {done.stderr.decode(errors='replace').strip()}")
        try:
            yield copy
        except OpbenchError as error:
            raise OpbenchError(f"the patch failed its proof, and was not written: {error}") from error
