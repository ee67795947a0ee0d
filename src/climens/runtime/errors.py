"""Warnings, and the failures that users are told about, each with its exit status."""


class ClimensWarning(UserWarning):
    """Something that the user should check. `strict` makes it an `InputError`."""


class ClimensError(Exception):
    """The work could not be done, although the request was sound."""

    status = 1


class UsageError(ClimensError, ValueError):
    """An option is malformed, or options contradict each other."""

    status = 2


class InputError(ClimensError, ValueError):
    """An input cannot be used. The message gives what was found, what was expected, the remedy."""

    status = 3
