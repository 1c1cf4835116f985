"""A child's answers, and its ways of giving none."""

from contextlib import closing

import pytest

from opbench.snippets import child
from opbench.snippets.child import Child, ChildError

ECHO = """
import os, time
from opbench.snippets.child import serve

def answer(request):
    print("a library's chatter", flush=True)
    if request == b"abort":
        os.kill(os.getpid(), 11)
    if request == b"sleep":
        time.sleep(600)
    return request * 2

serve(answer)
"""


@pytest.fixture
def echo(tmp_path, monkeypatch):
    (tmp_path / "echo.py").write_text(ECHO)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with closing(Child("echo")) as one:
        yield one


def test_messages_of_any_length_come_back_whole(echo):
    for request in (b"", b"a", bytes(range(256)) * 4096):
        assert echo.ask(request, 60) == request * 2


@pytest.mark.parametrize(
    "message, timeout, cause", [(b"abort", 60, "SIGSEGV"), (b"sleep", 0.05, "timed out")]
)
def test_a_child_that_gives_no_answer_is_replaced(echo, message, timeout, cause):
    with pytest.raises(ChildError, match=cause):
        echo.ask(message, timeout)
    assert echo.ask(b"a", 60) == b"aa"


def test_an_answer_over_the_limit_is_not_read(echo, monkeypatch):
    monkeypatch.setattr(child, "MAX_MESSAGE_BYTES", 100)
    assert len(echo.ask(b"a" * 50, 60)) == 100
    with pytest.raises(ChildError):
        echo.ask(b"a" * 51, 60)
