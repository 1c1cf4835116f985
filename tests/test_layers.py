"""Imports run one way."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = """
    targets snippets
    results.records results.store results.analysis results.reports results.formats results.dashboard
    bench.host bench.engine bench.figures bench.sweep bench.ports bench.probe bench.llvm bench.usercode
    bench.fleet bench.api bench.commands bench.usage bench.cli bench.__main__
""".split()  # noqa: SIM905
"""Each may import only those before it."""


def layer_of(module):
    """None for a top-level package's own `__init__`."""
    parts = module.split(".")
    name = parts[0] if parts[0] in LAYERS else ".".join(parts[:2])
    is_there = (path := ROOT.joinpath(*name.split("."))).is_dir() or path.with_suffix(".py").exists()
    return name if is_there and name not in ("bench", "results") and "__init__" not in name else None


def imports():
    """Those within functions too, as pairs of layers, with the file."""
    for folder in ("targets", "snippets", "results", "bench"):
        for path in (ROOT / folder).rglob("*.py"):
            file = path.relative_to(ROOT)
            own = layer_of(".".join(file.with_suffix("").parts))
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    assert not getattr(node, "level", 0), f"{file} has a relative import"
                    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                    for module in (prefix + alias.name for alias in node.names):
                        other = module.startswith("opbench.") and layer_of(module.removeprefix("opbench."))
                        if own and other:
                            yield own, other, str(file)


def test_no_layer_imports_a_later_one():
    found = set(imports())
    assert ("bench.commands", "results.store", "bench/commands/runs.py") in found
    assert [x for x in found if LAYERS.index(x[0]) < LAYERS.index(x[1])] == []
    assert [x for x in found if x[0].startswith("results") and x[1] == "snippets"] == []
