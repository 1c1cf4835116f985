"""Forms and code for this machine, whichever ISA it has."""

import platform

IS_X86 = platform.machine() == "x86_64"

ADD = "add reg64, reg64" if IS_X86 else "add reg64, reg64, reg64"
MULTIPLY = "imul reg64, reg64" if IS_X86 else "mul reg64, reg64, reg64"
ILLEGAL = bytes.fromhex("0f0b" if IS_X86 else "00000000")
ENDLESS_LOOP = bytes.fromhex("ebfe" if IS_X86 else "00000014")
