"""The AArch64 target."""

from functools import cached_property
from typing import TYPE_CHECKING

from opbench.targets.llvm.target import LlvmTarget

if TYPE_CHECKING:
    from opbench.targets.harness import Harness
    from opbench.targets.idioms import Idioms
    from opbench.targets.probe_kit import ProbeKit


class Aarch64Target(LlvmTarget):
    def __init__(self) -> None:
        super().__init__("aarch64")

    @cached_property
    def idioms(self) -> "Idioms":
        from opbench.targets.aarch64.idioms import Aarch64Idioms

        return Aarch64Idioms()

    @property
    def harness(self) -> "type[Harness]":
        from opbench.targets.aarch64.harness import Aarch64Harness

        return Aarch64Harness

    @property
    def probe_kit(self) -> "type[ProbeKit]":
        from opbench.targets.aarch64.probe_kit import Aarch64ProbeKit

        return Aarch64ProbeKit
