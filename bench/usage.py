"""The parser of the command line, with its help."""

import argparse
import importlib
import keyword
import sys
from collections.abc import Iterable
from typing import NoReturn

from opbench.bench import commands
from opbench.results.reports.terminal import Style, labelled, paint, paragraph
from opbench.targets.errors import InputError

_ABOUT = """Latency and throughput of this CPU's instructions, in core cycles.

opbench measure imul "vaddps ymm, ymm, ymm"
opbench sweep --label before-update
opbench compare before-update latest
opbench run --asm "imul rax, rbx; add rax, rcx"
"""
_EXAMPLE = "opbench "
_LONGEST_CHOICES = 30


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"opbench {version('opbench')}")
        parser.exit()


class _CommandParser(argparse.ArgumentParser):
    about = ""

    def format_help(self) -> str:
        self.color = False  # From Python 3.14 on, argparse would add colours of its own.
        for action in self._actions:
            # argparse would spell many choices as one word, which no line has room for.
            if len(choices := ", ".join(action.choices or ())) > _LONGEST_CHOICES and not action.metavar:
                action.metavar, action.help = action.dest.upper(), f"one of {choices}; {action.help}"
        usage, *options = super().format_help().rstrip().split("\n\n")
        return _page(self.about, usage, map(_with_heading, options))

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; `{self.prog} --help` says what it takes")


class _MainParser(_CommandParser):
    def format_help(self) -> str:
        groups = (
            "\n".join([paint(f"{title}:", Style.STRONG), *(_entry(*command) for command in group.items())])
            for title, group in commands.GROUPS.items()
        )
        page = _page(_ABOUT, "usage: opbench [--version] COMMAND ...", groups)
        return f"{page}\n{paragraph('`opbench COMMAND --help` has the options and examples of each.')}\n"


def _entry(name: str, summary: str) -> str:
    return labelled(f"  {name}", Style.COMMAND, summary, 15)


def _with_heading(section: str) -> str:
    heading, _, body = section.partition("\n")
    return f"{paint(heading.capitalize(), Style.STRONG)}\n{body}"


def _page(about: str, usage: str, sections: Iterable[str]) -> str:
    lines = about.splitlines()
    prose = "\n".join(line for line in lines if not line.startswith(_EXAMPLE)).split("\n\n")
    blocks = [paragraph(" ".join(text.split())) for text in prose if text.strip()]
    blocks += [usage, *sections]
    if examples := [f"  {paint(line, Style.COMMAND)}" for line in lines if line.startswith(_EXAMPLE)]:
        blocks.append("\n".join([paint("Examples:", Style.STRONG), *examples]))
    return "\n\n".join(blocks) + "\n"


def parser_for(word: str) -> argparse.ArgumentParser:
    """Only the command that `word` names gets its options, since loading them all would slow the start."""
    parser = _MainParser(prog="opbench", allow_abbrev=False)
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version and exit")
    subparsers = parser.add_subparsers(
        prog="opbench", metavar="COMMAND", required=True, parser_class=_CommandParser
    )
    for name, summary in (command for group in commands.GROUPS.values() for command in group.items()):
        # An abbreviation would stop working when a later flag shares it.
        command = subparsers.add_parser(name, help=summary, allow_abbrev=False)
        if name == word:
            module = importlib.import_module(f"{commands.__name__}.{name}{'_' * keyword.iskeyword(name)}")
            command.about = module.__doc__ or ""
            module.configure(command)
            command.set_defaults(execute=module.execute, refuse=command.error)
    return parser


def parse(argv: list[str]) -> argparse.Namespace:
    if not argv:
        parser_for("").print_help()
        sys.exit(InputError.exit_status)  # A script that lost its command must not pass.
    if argv[0] == "help":
        argv = [*argv[1:2], "--help"]
    if argv[0] not in commands.NAMES and not argv[0].startswith("-"):
        raise InputError(f"there is no command {argv[0]!r}. {_guess(argv[0])}`opbench --help` lists them")
    args, unknown = parser_for(argv[0]).parse_known_args(argv)
    if unknown:
        args.refuse(f"unrecognized arguments: {' '.join(unknown)}")
    return args


def _guess(word: str) -> str:
    from difflib import get_close_matches

    return "".join(f"Did you mean {name}? " for name in get_close_matches(word.lower(), commands.NAMES, n=1))
