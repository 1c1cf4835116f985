"""An editable install finds every file, so only these tests notice one that a wheel would lack."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
FOLDERS = ("bench", "results", "snippets", "targets")
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
FILES = [
    path
    for folder in FOLDERS
    for path in (ROOT / folder).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
]


def test_every_package_is_listed():
    found = {".".join(["opbench", *x.parent.relative_to(ROOT).parts]) for x in FILES if x.suffix == ".py"}
    # A target's own package is shipped as the data of `opbench.targets`, listed or not.
    unlisted = found - set(SETUPTOOLS["packages"])
    assert [name for name in unlisted if name.rpartition(".")[0] != "opbench.targets"] == []


def test_every_other_file_is_package_data():
    shipped = {
        path
        for package in SETUPTOOLS["packages"]
        for key in ("*", package)
        for pattern in SETUPTOOLS["package-data"].get(key, ())
        for path in ROOT.joinpath(*package.split(".")[1:]).glob(pattern)
    }
    assert [path for path in FILES if path.suffix != ".py" and path not in shipped] == []


def test_the_engine_knows_none_of_its_clients():
    for path in (ROOT / "bench/engine").glob("*.py"):
        imported = re.findall(
            r"^\s*(?:from|import) opbench\.(bench\.\w+|results)", path.read_text(), re.MULTILINE
        )
        assert set(imported) <= {"bench.engine", "bench.host"}, path
