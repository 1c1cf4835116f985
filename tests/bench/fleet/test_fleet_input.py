"""What `fleet` says before it measures anything."""

import subprocess
import sys

import pytest

from opbench.bench.cli import main
from opbench.bench.fleet.ssh_hosts import parse_hosts
from opbench.targets.errors import InputError
from support import fleets


def test_without_the_extra_it_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main(["fleet", "--local", "1"]) == 1
    assert capsys.readouterr().err == (
        "opbench: fleet needs distributed; in your clone of opbench, "
        f"run `{sys.executable} -m pip install '.[fleet]'`\n"
    )


def test_nothing_but_a_fleet_imports_dask():
    program = """
import contextlib, importlib, pkgutil, sys
from opbench.bench import cli
import opbench.bench, opbench.results
with contextlib.suppress(SystemExit):
    cli.main(["fleet", "--help"])
for package in (opbench.bench, opbench.results):
    for module in pkgutil.iter_modules(package.__path__):
        if module.name != "__main__":
            importlib.import_module(f"{package.__name__}.{module.name}")
print(sorted({"dask", "distributed", "asyncssh", "opbench.bench.commands.fleet"} & set(sys.modules)))
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.splitlines()[-1] == "['opbench.bench.commands.fleet']"


def test_unreachable_scheduler_is_named_even_if_the_deadline_cuts_every_try_short(opbench):
    with fleets.closed_port() as port:
        done = opbench("fleet", "--scheduler", f"127.0.0.1:{port}", "--timeout", 0.00001)
    assert done.returncode == 1
    assert (
        done.stderr == f"opbench: cannot reach the scheduler at tcp://127.0.0.1:{port}: Connection refused\n"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "say where to sweep"),
        (["--scheduler", "{address}", "--label", "latest"], "'latest' cannot be a label"),
        (["--local", "0"], "expected a number from 1 to 16"),
        (["--local", "1", "--timeout", "nan"], "expected a number of seconds"),
        (["--local", "1", "--workers", "2"], "--workers goes only with --scheduler"),
        (["--local", "1", "--scheduler", "{address}"], "not allowed with"),
        (["--ssh", " , "], "--ssh takes 1 to 100 hosts, not 0"),
        (["--scheduler", ""], "is not a scheduler's address"),
        (["--scheduler", "http://{address}"], "is not a scheduler's address"),
        (["--scheduler", "tls://{address}"], "TLS needs --tls-ca-file"),
        (["--scheduler", "tcp://{address}", "--tls-cert", __file__], "is not encrypted"),
        (["--scheduler", "{address}", "--tls-cert", "absent.pem"], "absent.pem: there is no such file"),
        (["--scheduler", "{address}", "--tls-cert", __file__, "--tls-ca-file", __file__], "in PEM"),
    ],
)
def test_bad_arguments_are_explained(arguments, message, capsys):
    with fleets.closed_port() as port:
        status = main(["fleet", *(text.format(address=f"127.0.0.1:{port}") for text in arguments)])
    assert status == 2
    assert message in capsys.readouterr().err


def test_hosts_are_read_as_people_write_them():
    hosts = parse_hosts(["\ufeffone, ci@two.example:2222,\r\none\n", "[::1]:22,me@corp@three"])
    assert [(host.user, host.name, host.port) for host in hosts] == [
        (None, "one", None),
        ("ci", "two.example", 2222),
        (None, "::1", 22),
        ("me@corp", "three", None),
    ]


@pytest.mark.parametrize("text", ["-v", "a b", "a;b", "$(a)", "`a`@b", "a%h", "a:0", "a:65536", "a:", "@a"])
def test_host_that_a_shell_would_not_take_as_text_is_refused(text):
    with pytest.raises(InputError, match="is not a host"):
        parse_hosts([text])
