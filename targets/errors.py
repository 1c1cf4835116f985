"""The errors that reach a user as a message, never as a traceback."""


class OpbenchError(Exception):
    """Something asked for could not be done. The command line exits with status 1."""

    exit_status = 1


class InputError(OpbenchError):
    """The input was wrong, and the message says how. The command line exits with status 2."""

    exit_status = 2
