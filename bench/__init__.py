"""Runs machine code on this CPU and times it."""

OBJECTS_UNCOLLECTED = 2_000_000
"""The garbage collector's threshold. Measuring makes millions of objects, and hardly a cycle among them."""
