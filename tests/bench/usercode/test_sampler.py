"""How takes are shared among sandboxes, and what becomes of a batch whose worker is lost."""

import os
from contextlib import closing

import pytest

from opbench.bench.engine import pool
from opbench.bench.engine.forked_child import ForkedChild
from opbench.bench.engine.runner import Runner
from opbench.bench.sweep.options import Options
from opbench.bench.usercode import batch
from opbench.bench.usercode.inputs import Input, InputKind, Reading
from opbench.bench.usercode.running import run_code
from opbench.snippets.child import ChildError, serve

pytest.importorskip("support.x86")

IMUL, ADD, CPUID = "480fafc3", "4801d8", "31c00fa2"


def timed(*blocks):
    return run_code([Input(InputKind.HEX, x) for x in blocks], Reading(), Options()).snippets


@pytest.fixture
def requests(monkeypatch):
    """The method and the code of each sandbox."""
    seen, ask = [], Runner.ask

    def asking(self, timeout, *request):
        if request[0] == "each":
            seen.extend((request[1], x[0].code) for x in request[2])
        return ask(self, timeout, *request)

    monkeypatch.setattr(Runner, "ask", asking)
    return seen


def test_a_time_is_never_from_the_pilots_sandbox_alone(requests):
    timed(IMUL)
    assert [method for method, _ in requests[:2]] == ["pilot", "visit"]


def test_a_slow_block_gets_fewer_copies_after_its_pilot(requests):
    (result,) = timed(CPUID * 4)
    before, *_, after = (code.count(bytes.fromhex(CPUID)) for _, code in requests)
    assert result.cycles > 100
    assert after < before or result.cycles * before / 4 < 60_000


def test_only_the_block_that_ends_the_worker_is_blamed(monkeypatch):
    ask = Runner.ask

    def asking(self, timeout, *request):
        if request[0] == "each" and any(bytes.fromhex(ADD * 2) in x[0].code for x in request[2]):
            self.close()
            raise ChildError("SIGKILL")
        return ask(self, timeout, *request)

    monkeypatch.setattr(Runner, "ask", asking)
    assert [x.reason for x in timed(IMUL, ADD, IMUL)] == [None, "its sandbox was lost (SIGKILL)", None]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_cores_that_are_forks_give_every_result(monkeypatch):
    monkeypatch.setattr(batch, "_SNIPPETS_FOR_A_CORE", 1)
    monkeypatch.setattr(pool, "can_fork", lambda: True)
    assert [x.disassembly for x in timed(IMUL, ADD) if x.cycles] == ["imul rax, rbx", "add rax, rbx"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_answers_from_its_own_cpu_and_tells_how_it_ended():
    def main():
        serve(lambda request: str(os.sched_getaffinity(0)).encode() if request else os._exit(7))

    with closing(ForkedChild(main, cpu := max(os.sched_getaffinity(0)))) as child:
        assert child.ask(b"where") == str({cpu}).encode()
        with pytest.raises(ChildError, match="exited with status 7"):
            child.ask(b"")
