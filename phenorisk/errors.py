"""Failures that the user can put right, with the exit code of each.

A message says what is wrong, where, and what to do. It never holds patient data or a password.
"""


class PhenoriskError(Exception):
    exit_code = 1


class InputError(PhenoriskError):
    """Bad input or settings."""

    exit_code = 2


class GateError(PhenoriskError):
    """A data-quality check of severity `fail` did not pass."""

    exit_code = 3
