"""Runs a command in the test's own process, which is several times as quick as starting one."""

import json
from typing import NamedTuple

from opbench.bench.cli import main


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def called(capsys, *arguments):
    return Done(main(list(map(str, arguments))), *capsys.readouterr())
