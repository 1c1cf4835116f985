"""The Python that `.ci/other-isa` sets up for the host ISA that this machine lacks."""

import os
from pathlib import Path

import pytest

from opbench.targets import registry

OTHER_ISA = "x86-64" if registry.native_name() == "aarch64" else "aarch64"
_FOLDER = Path(os.environ.get("OPBENCH_OTHER_ISA") or Path(__file__).parents[2] / ".venv/other-isa")
OTHER_PYTHON = _FOLDER / "venv/bin/python"


def other_python():
    """If it is missing, the test is skipped, or fails in CI."""
    if not OTHER_PYTHON.exists():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"there is no Python for {OTHER_ISA}: run .ci/other-isa")
    return str(OTHER_PYTHON)
