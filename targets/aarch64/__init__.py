"""AArch64: LLVM's table is the model, and this package adds what it takes to generate and measure."""

from opbench.targets.target import Target


def create() -> Target:
    from opbench.targets.aarch64.target import Aarch64Target

    return Aarch64Target()
