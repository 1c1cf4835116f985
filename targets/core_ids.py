"""Names a core by the numbers with which it identifies itself, as Linux lists them in /proc/cpuinfo.

Names are archspec's where it has one for the core or for its twin, and otherwise LLVM's or the maker's.
"""

import re
from collections.abc import Mapping

_INTEL = {
    "nehalem": (0x1A, 0x1E, 0x1F, 0x2E),
    "westmere": (0x25, 0x2C, 0x2F),
    "sandybridge": (0x2A, 0x2D),
    "ivybridge": (0x3A, 0x3E),
    "haswell": (0x3C, 0x3F, 0x45, 0x46),
    "broadwell": (0x3D, 0x47, 0x4F, 0x56),
    "skylake": (0x4E, 0x5E, 0x8E, 0x9E, 0xA5, 0xA6),
    "skylake_avx512": (0x55,),
    "cannonlake": (0x66,),
    "icelake": (0x6A, 0x6C, 0x7D, 0x7E, 0x8C, 0x8D, 0xA7),
    "sapphirerapids": (0x8F, 0xCF),
    "graniterapids": (0xAD, 0xAE),
    "mic_knl": (0x57, 0x85),
    "silvermont": (0x37, 0x4A, 0x4C, 0x4D, 0x5A, 0x5D),
    "goldmont": (0x5C, 0x5F),
    "goldmont_plus": (0x7A,),
    "tremont": (0x86, 0x96, 0x9C),
    "gracemont": (0xBE,),
    "crestmont": (0xAF, 0xB6),
    "darkmont": (0xDD,),
}
"""The models of family 6 that have one kind of core."""

_INTEL_HYBRID = {
    (0x8A,): {"core": "icelake", "atom": "tremont"},
    (0x97, 0x9A, 0xB7, 0xBA, 0xBF): {"core": "alderlake", "atom": "gracemont"},
    (0xAA, 0xAC, 0xB5): {"core": "meteorlake", "atom": "crestmont"},
    (0xC5,): {"core": "arrowlake", "atom": "skymont", "lowpower": "crestmont"},
    (0xBD, 0xC6): {"core": "arrowlake_s", "atom": "skymont"},
    (0xCC,): {"core": "pantherlake", "atom": "darkmont"},
}
"""By the kernel's name for the kind of core, since all kinds give the same model."""

_AMD = (
    (0x17, 0x00, 0x2F, "zen"),
    (0x17, 0x30, 0x4F, "zen2"),
    (0x17, 0x60, 0x7F, "zen2"),
    (0x17, 0x90, 0x91, "zen2"),
    (0x17, 0xA0, 0xAF, "zen2"),
    (0x19, 0x00, 0x0F, "zen3"),
    (0x19, 0x10, 0x1F, "zen4"),
    (0x19, 0x20, 0x5F, "zen3"),
    (0x19, 0x60, 0xAF, "zen4"),
    (0x1A, 0x00, 0x2F, "zen5"),
    (0x1A, 0x40, 0x4F, "zen5"),
    (0x1A, 0x50, 0x5F, "zen6"),
    (0x1A, 0x60, 0x7F, "zen5"),
    (0x1A, 0x80, 0xAF, "zen6"),
    (0x1A, 0xC0, 0xCF, "zen6"),
)
"""The family, the first and the last model, and the core."""

_ARM = {
    0x41: {
        0xD03: "cortex_a53", 0xD04: "cortex_a35", 0xD05: "cortex_a55", 0xD07: "cortex_a57",
        0xD08: "cortex_a72", 0xD09: "cortex_a73", 0xD0A: "cortex_a75", 0xD0B: "cortex_a76",
        0xD0D: "cortex_a77", 0xD41: "cortex_a78", 0xD42: "cortex_a78ae", 0xD4B: "cortex_a78c",
        0xD46: "cortex_a510", 0xD80: "cortex_a520", 0xD47: "cortex_a710", 0xD4D: "cortex_a715",
        0xD81: "cortex_a720", 0xD87: "cortex_a725", 0xD44: "cortex_x1", 0xD4C: "cortex_x1c",
        0xD48: "cortex_x2", 0xD4E: "cortex_x3", 0xD82: "cortex_x4", 0xD85: "cortex_x925",
        0xD0C: "neoverse_n1", 0xD49: "neoverse_n2", 0xD8E: "neoverse_n3", 0xD40: "neoverse_v1",
        0xD4F: "neoverse_v2", 0xD84: "neoverse_v3", 0xD83: "neoverse_v3ae",
    },
    0x43: {0x0AF: "thunderx2"},
    0x46: {0x001: "a64fx"},
    0x48: {0xD01: "tsv110"},
    0x4E: {0x004: "carmel", 0x010: "olympus"},
    0x61: {0x023: "m1", 0x025: "m1", 0x029: "m1", 0x033: "m2", 0x035: "m2", 0x039: "m2"},
    0x6D: {0xD49: "neoverse_n2"},
    0xC0: {0xAC3: "ampere1", 0xAC4: "ampere1a"},
}  # fmt: skip
"""By implementer and part. Of Apple's, only the performance cores: LLVM has no name for the others."""

_QEMU_BRAND = re.compile(
    r"Intel (Xeon|Core) Processor \(|Intel Xeon E3\w*( v2)? \(|AMD EPYC(-\S+)? Processor"
)
"""A guest with one of QEMU's named CPU models gets that model's numbers, whatever it runs on."""


def identified_core(cpuinfo: Mapping[str, str], kind: str) -> str | None:
    """None if the numbers are unknown, or do not settle it. `kind` tells a hybrid CPU's cores apart."""
    try:
        if "CPU part" in cpuinfo:
            return _ARM.get(int(cpuinfo["CPU implementer"], 16), {}).get(int(cpuinfo["CPU part"], 16))
        vendor, family, model = cpuinfo["vendor_id"], int(cpuinfo["cpu family"]), int(cpuinfo["model"])
    except (KeyError, ValueError):
        return None
    if _QEMU_BRAND.match(cpuinfo.get("model name", "")):
        return None
    if vendor == "AuthenticAMD":
        return next((core for of, first, last, core in _AMD if of == family and first <= model <= last), None)
    if (vendor, family) != ("GenuineIntel", 6):
        return None
    if model == 0x55 and "avx512_vnni" in cpuinfo.get("flags", "").split():
        return "cascadelake"
    hybrid = next((kinds for models, kinds in _INTEL_HYBRID.items() if model in models), {})
    return hybrid.get(kind) or next((core for core, models in _INTEL.items() if model in models), None)
