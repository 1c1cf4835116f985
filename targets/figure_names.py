"""What a form's figures are called, in snippets and in runs alike."""


def name_of(pair: tuple[str, str] | None, variant: str | None) -> str:
    """`latency op2 -> op1` for a pair of operands, or else `throughput`; then the variant in brackets."""
    name = f"latency {pair[0]} -> {pair[1]}" if pair else "throughput"
    return f"{name} ({variant})" if variant else name
