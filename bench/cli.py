"""The command line: finds the command's module, runs it, and turns errors into messages."""

import argparse
import importlib
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence

from opbench.bench import commands
from opbench.targets.errors import OpbenchError


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"opbench {version('opbench')}")
        parser.exit()


def _parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="opbench", description="Latency and throughput of this CPU's instructions, in core cycles."
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    found = pkgutil.iter_modules(commands.__path__)
    modules = {module.name.rstrip("_"): module.name for module in found if not module.ispkg}
    # Loading only the command that was asked for keeps start-up short.
    for name in argv[:1] if argv and argv[0] in modules else modules:
        module = importlib.import_module(f"{commands.__name__}.{modules[name]}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = subparsers.add_parser(
            name,
            help=summary,
            description=module.__doc__,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # An abbreviation would stop working when a later flag shares it.
        )
        module.configure(command)
        command.set_defaults(execute=module.execute)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    try:
        if sys.platform == "win32":  # The commands' modules do not even load there.
            raise OpbenchError("Windows is not supported: measuring needs 64-bit Linux, and WSL 2 will do")
        args = _parser(argv).parse_args(argv)
        status: int = args.execute(args)
        sys.stdout.flush()
    except OpbenchError as error:
        print(f"opbench: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("opbench: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes standard output again at exit, which would print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"opbench: {place}{error.strerror or error}", file=sys.stderr)
        return 1
    return status
