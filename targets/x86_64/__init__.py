"""x86-64, derived from iced-x86."""

import importlib.util

from opbench.targets.errors import OpbenchError
from opbench.targets.target import Target


def create() -> Target:
    if importlib.util.find_spec("iced_x86") is None:
        raise OpbenchError("the x86-64 model needs iced-x86, which is not installed: pip install iced-x86")
    from opbench.targets.x86_64.target import X86Target

    return X86Target()
