"""Writes the certificate of a finished search, and attaches it to the result."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from frontends.errors import InputError
from frontends.network import Network
from verifier.checker import outcomes
from verifier.checker.outcomes import Poll
from verifier.engine.clock import Clock, StoppedError
from verifier.engine.workers import SINGLE_THREADED_BLAS
from verifier.probability.distributions.law import Distribution
from verifier.results import Progress, Result, function_of
from verifier.search.loop import Outcome
from verifier.search.settings import Settings

Answer = TypeVar("Answer", bound=Result)

_MOST_NUMBERS = 1 << 25


class Certifier:
    """Adds a certificate to a result if `wanted`. The constructor refuses a distribution that cannot be certified."""

    def __init__(
        self,
        wanted: bool,
        network: Network,
        inputs: Distribution | None,
        cancel: threading.Event | None,
        specification: bytes | None = None,
        others: Sequence[Network] = (),
    ) -> None:
        """`others` are the models that the question is about beside `network`."""
        self._wanted, self._models, self._cancel = wanted, (network, *others), cancel
        if wanted and inputs is None and specification is None:
            raise InputError(
                "a certificate cannot rest on an assumed distribution; state one, such as --uniform 0,1"
            )
        arrays = list(_arrays_in(inputs)) if wanted else []
        if (count := sum(array.size for array in arrays)) > _MOST_NUMBERS:
            raise InputError(
                f"a certificate holds its data, and {count:,} numbers are more than the limit of "
                f"{_MOST_NUMBERS:,}; use fewer rows"
            )
        # This may take seconds, so it is done now: after the search it could overrun the time limit.
        if wanted:
            from verifier.certificates import writing

            self._attached = writing.attachments(arrays, filter(None, [specification]))

    def added(
        self, result: Answer, found: Sequence[Outcome], settings: Settings, timeout: float, left: float
    ) -> Answer:
        """Return the result with a certificate for the search outcomes `found`, spending up to `left` s on each."""
        if not self._wanted:
            return result
        from verifier.certificates import writing

        def limit(whole: Clock, share: float) -> Poll:
            return poll_of(whole.part(share * whole.remaining))

        if settings.progress is not None:
            settings.progress(Progress(result.probability, result.work, stage="making the certificate"))
        claims = [
            writing.Claim(
                *o.reached, o.counterexample, o.rational_pair, o.work, function_of(o.arithmetic), o.tails
            )
            for o in found
        ]
        preparing = poll_of(Clock.with_left(timeout, self._cancel, left))
        limits = (partial(limit, Clock.with_left(timeout, self._cancel, left)) for _ in claims)
        with SINGLE_THREADED_BLAS:
            text, shortfalls = writing.written(
                result, claims, self._models, self._attached, settings.workers, preparing, limits
            )
        warning = "`verify check` is unlikely to confirm all of the certificate."
        notes = [f"{warning} {why}" for why in shortfalls[:3]]
        return replace(result, certificate=text, notes=(*result.notes, *notes))


def poll_of(clock: Clock) -> Poll:
    """Return a callback that stops the certificate checker when `clock` runs out.

    The checker is independent of the search, so it has its own StoppedError and cannot import the clock.
    """

    def poll() -> None:
        try:
            clock.check()
        except StoppedError as stop:
            ran_out = f"The {clock.timeout:g} seconds ran out; allow more with --timeout."
            reason = ran_out if stop.reason == "timeout" else "It was interrupted."
            raise outcomes.StoppedError(reason) from None

    return poll


def _arrays_in(value: object) -> Iterator[Array]:
    """Yield the arrays inside a distribution. The certificate must include them, since `Result` has only hashes."""
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, Interval):
        yield from (value.lower, value.upper)
    elif isinstance(value, Distribution | tuple):
        for part in vars(value).values() if isinstance(value, Distribution) else value:
            yield from _arrays_in(part)
