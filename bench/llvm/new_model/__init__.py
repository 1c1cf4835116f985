"""Writes a whole scheduling model from a run, and from another model where the run says nothing."""
