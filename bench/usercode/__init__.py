"""Runs and times a user's code in a sandbox."""
