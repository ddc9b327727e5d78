"""Input errors that have their own HTTP status. Any other `InputError` gives 422."""

from frontends.errors import InputError

FAILURES = (InputError, OSError)
"""All that a request may expect to go wrong."""


class UnknownUserError(InputError):
    status = 401


class ForbiddenError(InputError):
    status = 403


class NotFoundError(InputError):
    status = 404


class ConflictError(InputError):
    status = 409


class TooLargeError(InputError):
    status = 413


def status_of(error: Exception) -> int:
    """Anything else that is expected is a failure of the store, the disk or a worker."""
    return getattr(error, "status", 422) if isinstance(error, InputError) else 503
