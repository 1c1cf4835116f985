"""Runs snippets on an AArch64 CPU, this machine's or an emulated one, without timing them.

Only the running is emulated, which makes it fast enough for every form. This file is also the child.
"""

import ctypes
import os
import pickle
import resource
import sys
from unittest import mock

from opbench.bench.engine import arena
from opbench.snippets.child import Child, ChildError, serve


class Aarch64Cpu:
    def __init__(self, python, model=None):
        """`model` is qemu's name for a CPU. Real hardware ignores it."""
        from opbench.targets import registry

        self.target = registry.load("aarch64")
        with mock.patch.object(sys, "executable", python):
            self._child = Child("support.aarch64_cpu")
        self._environment = {"PYTHONPATH": os.path.dirname(os.path.dirname(__file__))}
        self._environment |= {"QEMU_CPU": model} if model else {}
        self.harness = self.target.harness(self)

    def close(self):
        self._child.close()

    def _ask(self, *request):
        with mock.patch.dict(os.environ, self._environment):
            self._child.start()
        return pickle.loads(self._child.ask(pickle.dumps(request), 60))

    def call(self, code, data):
        return self._ask("call", code, data)

    def auxiliary(self, key):
        return self._ask("auxiliary", key)

    def run(self, code, contents, memory=None, passes=1, touched_units=None, padding=b""):
        """The state that the loop leaves. Raises ChildError on a fault."""
        from opbench.snippets.dataflow import usage

        used = usage(code)
        body = b"".join(map(self.target.encode, code)) + padding
        framed = self.harness.frame(body, touched_units or used.touched_units, used.live_units)
        state = self.harness.pack_state(contents)
        return self._ask("run", self.harness.sync_code, framed, state, memory, passes)

    def trouble(self, form, passes):
        """Why a form cannot be run, or the first fault or drift of any of its snippets; else None."""
        from opbench.snippets.plan import plan
        from opbench.snippets.snippet import NoSnippetError
        from support.plans import snippets_of

        try:
            for snippet in snippets_of(plan(self.target.idioms, form)):
                saved = self.run(snippet.code, snippet.contents, snippet.memory, passes)
                if drift := self.harness.drift(saved):
                    return drift
        except (NoSnippetError, ChildError) as error:
            return str(error)
        return None


class _Requests:
    _code = None

    def call(self, code, data):
        return arena.call_once(code, data)

    def auxiliary(self, key):
        getauxval = ctypes.CDLL(None).getauxval
        getauxval.restype = ctypes.c_ulong
        return getauxval(ctypes.c_ulong(key))

    def run(self, sync_code, code, state, memory, passes):
        if not self._code:
            arena.map_fixed_blocks()
            self._code = arena.map_memory(arena.CODE_BYTES, executable=True)
            self._sync = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(arena.sealed(sync_code))
        arena.write_inputs(state, memory)
        ctypes.memmove(self._code, code, len(code))
        self._sync(self._code, self._code + len(code))
        ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64)(self._code)(passes)
        return arena.read_saved_state(len(state))

    def answer(self, request):
        method, *arguments = pickle.loads(request)
        return pickle.dumps(getattr(self, method)(*arguments))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    serve(_Requests().answer)
