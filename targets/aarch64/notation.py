"""AArch64's instructions as assembly and Arm's manual write them."""

from opbench.targets.notation import Notation

NOTATION = Notation(
    rewrites=(
        (r" ?//.*", ""),
        (r"[<>]|\|w?sp", ""),  # The manual's `<Xd|SP>`.
        (r"^b\.?(eq|ne|[hc]s|lo|cc|mi|pl|v[sc]|hi|ls|[gl][et])\b", r"b.\1"),
        (r"^b\.cs\b", "b.hs"),
        (r"^b\.cc\b", "b.lo"),
    ),
    readings=(
        (r"\]$", ", 0]"),
        (r"^((?:bl?|b\.\w+) |(?:[ct]bn?z|adrp?) .*, )[^,]+$", r"\1imm"),  # A label.
    ),
    operands=(
        (r"x(\d+|zr|[admnst]\d?)|lr|fp|sp", "reg64"),
        (r"w(\d+|zr|[admnst]\d?|sp)", "reg32"),
        (r"(za[hv]?|pn|[bhsdqvzp])(?:\d+|[adgmnt])(\.\w+)?", r"\1\2"),
        ("reg", "reg32|reg64"),
    ),
)
