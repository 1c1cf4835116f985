"""Reads a user's code: assembly, hex and ELF files, with their annotations."""
