"""How long to pause before a request is sent again, and when to give up."""

import random
import time

from verifier.testing.blackbox.models.faults import BusyError, FatalError

RETRIES = 8
PATIENCE = 600
"""The default number of seconds to wait for a busy model. A large model that was scaled to zero loads for minutes."""

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 10.0
_FOR_THE_ABSENT = 3


class Wait:
    """Tracks the retry back-off of one request. It is replaced by a fresh Wait whenever any other request succeeds."""

    def __init__(self, retries: int, patience: float) -> None:
        self._retries, self._patience = retries, patience
        self._start, self._tries, self._absences = time.monotonic(), 0, 0

    def next_pause(self, error: BusyError, *, was_there: bool) -> float:
        """Return the seconds to pause before the next try, or raise FatalError when it is time to give up.

        It gives up sooner if the server has never been reachable, or if the user has lowered `retries`.
        """
        waited = time.monotonic() - self._start
        self._tries, self._absences = self._tries + 1, (self._absences + 1) * error.is_absent
        was_there = was_there or self._tries > self._absences
        is_gone = self._absences > (self._retries if was_there else _FOR_THE_ABSENT)
        if is_gone or self._retries < min(self._tries, RETRIES):
            raise FatalError(f"{error} (after {self._tries} tries)")
        if waited >= self._patience:
            raise FatalError(f"{error} (after {waited:,.0f} s; patience sets how long to wait)")
        if (error.wait or 0) > self._patience:
            raise FatalError(f"the model asks to wait {error.wait:,.0f} s, which is over patience ({error})")
        return max(error.wait or 0, min(pause(self._tries + 1, _LONGEST_PAUSE), self._patience - waited))


def pause(attempt: int, longest: float) -> float:
    """Return an exponential back-off in seconds, with jitter so that waiting requests do not all return at once."""
    return min(_FIRST_PAUSE * 2.0 ** min(attempt, 20), longest) * random.uniform(0.5, 1)
