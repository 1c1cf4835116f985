"""The raw counter event for retired micro-operations, by archspec's name for the core."""

_INTEL = "haswell broadwell skylake skylake_avx512 cascadelake cannonlake icelake sapphirerapids"

UOP_EVENTS = {
    **dict.fromkeys(_INTEL.split(), 0x02C2),  # UOPS_RETIRED.SLOTS: a fused pair counts once.
    **dict.fromkeys(("zen", "zen2", "zen3", "zen4", "zen5"), 0xC1),  # Retired macro-ops.
    **dict.fromkeys(("neoverse_v1", "neoverse_v2", "neoverse_n2"), 0x3A),  # OP_RETIRED
}
