"""The limits that options can change. They stand apart so that a command starts without the analyses."""

DEFAULT_THRESHOLD = 0.05
DEFAULT_MIN_COVERAGE = 0.9
