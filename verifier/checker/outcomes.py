"""The ways in which a check ends early."""

from collections.abc import Callable

from frontends.errors import InputError


class RefusedError(InputError):
    """The certificate is damaged, or its evidence is not what it says."""


class UndecidedError(Exception):
    """The claim may be true, but the checker cannot tell. The message is a sentence that says why."""


class StoppedError(UndecidedError):
    """The time ran out, or the user cancelled."""


Poll = Callable[[], None]
"""A function that long computations call often. It raises StoppedError when it is time to stop."""
