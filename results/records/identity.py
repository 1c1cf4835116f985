"""Which runs are of one CPU model, and which are sweeps."""

from opbench.results.records.run import PROBES_ONLY, Origin, Run


def identity(run: Run) -> tuple[object, ...]:
    """What runs of one CPU model share. A model's or a table's label names it; a sweep's is a remark."""
    host = run.host
    label = None if run.origin is Origin.MEASURED else run.label
    model = run.origin.value, host.target, host.cpu, host.core, host.emulated, host.vector_bits, label
    # The unlike cores of one chip may get the same guess for a name.
    kind = "core_is_guess" in host.details and host.details.get("core_kind")
    return (*model, kind) if kind else model


def has_usual_operands(run: Run) -> bool:
    return not any(key.startswith("set ") for key in run.settings)


def may_be_whole_sweep(run: Run) -> bool:
    """By its header, which does not tell a sweep from the run of some forms that were named."""
    is_narrowed = run.settings.keys() & {
        "only",
        "extension",
        "alignment",
        PROBES_ONLY,
    } or not has_usual_operands(run)
    return run.origin is Origin.MEASURED and not run.partial and not is_narrowed
