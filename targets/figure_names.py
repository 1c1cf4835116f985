"""What a form's figures are called, in snippets and in runs alike."""

FULL_SCHEDULER = "full scheduler"
"""The variant of a latency that a long chain gives, where that is slower than a short burst."""


def name_of(pair: tuple[str, str] | None, variant: str | None) -> str:
    """`latency op2 -> op1` for a pair of operands, or else `throughput`; then the variant in brackets."""
    name = f"latency {pair[0]} -> {pair[1]}" if pair else "throughput"
    return f"{name} ({variant})" if variant else name


def in_full_scheduler(variant: str | None) -> str:
    """The variant that stands beside a latency of this case: `slow values, full scheduler`."""
    return f"{variant}, {FULL_SCHEDULER}" if variant else FULL_SCHEDULER


def is_full_scheduler(variant: str | None) -> bool:
    return variant is not None and variant.endswith(FULL_SCHEDULER)


def case_of(variant: str | None) -> str | None:
    """The variant of the figure that a full scheduler's stands beside. Any other is its own case."""
    return (variant or "").removesuffix(FULL_SCHEDULER).removesuffix(", ") or None
