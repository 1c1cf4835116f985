import sys
from contextlib import closing

import pytest

from support.aarch64_cpu import Aarch64Cpu
from support.other_isa import OTHER_ISA, other_python


@pytest.fixture(scope="package")
def cpu():
    """This machine's CPU if it is AArch64, or else an emulated one with SVE2."""
    with closing(Aarch64Cpu(other_python() if OTHER_ISA == "aarch64" else sys.executable)) as found:
        yield found


@pytest.fixture(scope="package")
def emulated_cpu():
    """Makes one of qemu's models."""
    if OTHER_ISA != "aarch64":
        pytest.skip("this machine's own CPU is tested instead")
    return lambda model: closing(Aarch64Cpu(other_python(), model))
