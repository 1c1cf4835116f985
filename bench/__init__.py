"""Runs machine code on this CPU and times it."""
