"""Print a script that completes commands, options, runs and mnemonics in your shell.

opbench completion fish > ~/.config/fish/completions/opbench.fish

For bash, put `eval "$(opbench completion bash)"` in ~/.bashrc. For zsh, put
`eval "$(opbench completion zsh)"` in ~/.zshrc, after compinit. opbench must be on PATH.
"""

import argparse
from collections.abc import Iterable
from contextlib import suppress

from opbench.targets.errors import OpbenchError

_RUNS, _FORMS = ("RUN", "BEFORE", "AFTER"), ("WHAT", "GLOB")
_NO_FILES = ("N", "PERCENT", "SECONDS", "NAME", "TEXT", "CPU", "ADDRESS", "HOST,HOST", "OPERAND=VALUE")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def execute(args: argparse.Namespace) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["opbench"], shell=args.shell))
    return 0


def complete(parser: argparse.ArgumentParser) -> None:
    """Answers the shell's question, and ends the process."""
    import argcomplete

    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=_values)  # type: ignore[arg-type]


def _values(
    prefix: str, action: argparse.Action, parsed_args: argparse.Namespace, **_: object
) -> Iterable[str]:
    from argcomplete.completers import FilesCompleter

    from opbench.results.store.store import Store
    from opbench.targets import registry

    with suppress(OpbenchError):  # A message would land in the middle of the command line.
        if action.dest == "target":
            return registry.NAMES
        if action.metavar in _FORMS:
            return list(registry.named_or_native(getattr(parsed_args, "target", None)).mnemonics())
        if action.metavar in _NO_FILES or action.dest in ("label", "core"):
            return []
        files: list[str] = FilesCompleter()(prefix)
        if action.metavar not in _RUNS:
            return files
        with Store() as store:
            names = [name for run in store.runs() for name in (run.id, run.header.label) if name]
        return ["latest", *filter(str.isprintable, names), *files]
    return []
