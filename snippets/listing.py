"""Writes a snippet as an assembly file that `opbench run` accepts."""

from collections.abc import Sequence

from opbench.snippets.snippet import Snippet, Strategy
from opbench.targets.target import Dialect
from opbench.targets.values import Content


def listing(dialect: Dialect, title: str, strategy: Strategy, body: str, remark: str = "") -> str:
    about = f"{strategy.name.lower()}: {strategy.value}{remark and '; '}{remark}"
    return f"{dialect.comment} OPBENCH-SNIPPET {title}\n{dialect.comment} {about}\n{body}"


def listing_body(dialect: Dialect, snippet: Snippet, touched_units: int, lines: Sequence[str]) -> str:
    """All but the title. `lines` is the text of the snippet's code."""
    by_content: dict[Content, list[str]] = {}
    for register, content in snippet.contents.items():
        if register.units & touched_units:
            by_content.setdefault(content, []).append(register.name)
    comments = [
        f"OPBENCH-INSTANCES {snippet.instances}",
        *(f"OPBENCH-SET {_hex(content)} {' '.join(names)}" for content, names in by_content.items()),
        *([f"OPBENCH-MEMORY {_hex(snippet.memory)}"] if snippet.memory else []),
    ]
    header = [f"{dialect.comment} {comment}" for comment in comments]
    return "\n".join([*header, *dialect.preamble.splitlines(), *lines, ""])


def _hex(content: Content) -> str:
    """As many digits as the content has, since it is repeated at that width."""
    return "0x" + content[::-1].hex()
