"""Checks a whole certificate: that it is about the given model, and then each of its claims."""

import binascii
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from frontends.errors import InputError
from frontends.network import Network
from frontends.stopping import POLL, polling
from verifier.checker.claims import Finding, Means, Outcome, check_claim
from verifier.checker.document import Record, check_models
from verifier.checker.outcomes import Poll, RefusedError, UndecidedError
from verifier.checker.question import Reader
from verifier.checker.safety import Map

_NONSENSE = (LookupError, TypeError, ValueError, AttributeError, OverflowError, binascii.Error, zlib.error)
_WORST_FIRST = ("violated", "unknown", "holds")


class Audit(NamedTuple):
    outcome: Outcome
    findings: list[Finding]
    """What the check found for each claim, in order."""
    distribution: str | None
    """The input distribution in words, derived from its parameters. None if the check did not get that far."""


def audit(
    document: Record,
    models: Sequence[Network],
    alphas: tuple[float, float],
    seed: int,
    workers: int,
    poll: Poll,
) -> Audit:
    """Checks each claim of a certificate. Raises RefusedError if the certificate is damaged or its evidence is wrong.

    `models` are the certificate's model, and the other one if its question has two. `alphas` are two error
    probabilities, each split evenly among the claims: for the statistical test of the model in real arithmetic, and
    for that of the ONNX file run in onnxruntime.
    """
    with refusing_nonsense(), polling(poll), threads(workers) as each:
        check_models(document, models)
        verdicts = [claim["verdict"] for claim in document["claims"]]
        if not set(verdicts) <= set(_WORST_FIRST):
            raise RefusedError("a claim has a verdict that is not known")
        if not verdicts or document["verdict"] != min(verdicts, key=_WORST_FIRST.index):
            raise RefusedError("its verdict does not follow from its claims")
        try:
            reader = Reader(document, *models)
        except UndecidedError as reason:
            return Audit("inconclusive", [Finding(reason=str(reason)) for _ in verdicts], None)
        if len(verdicts) != reader.count:
            raise RefusedError(f"it has {len(verdicts):,} claims for {reader.count:,} questions")
        findings = [Finding() for _ in verdicts]
        # Violations go first, since they are quick to check.
        for number in sorted(range(reader.count), key=lambda n: verdicts[n] != "violated"):
            means = Means(alphas[0] / reader.count, alphas[1] / reader.count, [seed, number], each, poll)
            try:
                poll()
                findings[number] = check_claim(reader, number, document["claims"][number], means)
            except UndecidedError as reason:
                findings[number].reason = str(reason)
    # One violated claim makes the whole violated, but the whole holds only if every claim does.
    shown = [v if f.outcome == "confirmed" else "unknown" for f, v in zip(findings, verdicts, strict=True)]
    confirmed = min(shown, key=_WORST_FIRST.index) == document["verdict"] != "unknown"
    if any(finding.outcome == "refuted" for finding in findings):
        return Audit("refuted", findings, reader.law.words)
    return Audit("confirmed" if confirmed else "inconclusive", findings, reader.law.words)


@contextmanager
def refusing_nonsense() -> Iterator[None]:
    """Turns the exceptions that a missing or malformed field of a certificate causes into RefusedError."""
    try:
        yield
    except RefusedError:
        raise
    except InputError as error:
        raise RefusedError(str(error)) from error
    except _NONSENSE as error:
        cause = f"it has no field {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise RefusedError(f"it is malformed: {cause}") from error


@contextmanager
def threads(count: int) -> Iterator[Map]:
    """Yields a `map` function that runs on `count` threads, with NumPy's floating-point warnings off."""
    pool = ThreadPoolExecutor(count)

    # It is safe to ignore the warnings: NaN fails every comparison, and so proves nothing.
    def polled(poll: Poll, work: Callable[[Any], Any], item: Any) -> Any:
        with polling(poll), np.errstate(all="ignore"):
            return work(item)

    def each(work: Callable[[Any], Any], items: list[Any]) -> Iterator[Any]:
        return pool.map(partial(polled, POLL.get(), work), items)

    try:
        with np.errstate(all="ignore"):
            yield each
    finally:
        pool.shutdown(cancel_futures=True)
