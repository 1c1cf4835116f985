import os
import shutil
from pathlib import Path

import pytest

SOURCE = Path(os.environ.get("OPBENCH_LLVM_SOURCE") or Path(__file__).parents[3] / ".venv/llvm-source-19")


@pytest.fixture(scope="session")
def source(program):
    """The TableGen files of a real LLVM."""
    for name in ("llvm-tblgen-19", "git"):
        program(name)
    if not SOURCE.is_dir():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("LLVM's source is not unpacked; .ci/llvm-source does that")
    return SOURCE


@pytest.fixture(scope="session")
def skeleton(source, tmp_path_factory):
    """Makes a checkout with no back end. It lacks the intrinsics of all others than `kept`, for speed."""

    def make(kept=None):
        root = tmp_path_factory.mktemp("llvm-project")
        shutil.copytree(source / "cmake", root / "cmake")
        for folder in ("CodeGen", "IR", "TableGen", "Target"):
            shutil.copytree(source / "llvm/include/llvm" / folder, root / "llvm/include/llvm" / folder)
        for path in (root / "llvm/include/llvm/IR").glob("Intrinsics?*.td"):
            if path.stem != f"Intrinsics{kept}":
                path.write_text("")
        return root

    return make


@pytest.fixture(scope="session")
def toy(skeleton):
    """A checkout whose X86 back end is toy.td."""
    root = skeleton()
    folder = root / "llvm/lib/Target/X86"
    folder.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("toy.td"), folder / "X86.td")
    shutil.copy(Path(__file__).with_name("toy_model.td"), folder / "X86ScheduleToy.td")
    return root
