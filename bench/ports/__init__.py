"""Execution ports, found by timing forms side by side."""
