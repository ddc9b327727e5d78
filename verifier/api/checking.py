"""What a certificate establishes."""

import os
import secrets
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, Literal, NamedTuple

from numpy.typing import ArrayLike

from domains.norms import Norm
from frontends.data.source import read_source, source_of
from frontends.errors import InputError
from frontends.network import Head, Network
from verifier.api import asking, effort, matching, provenance
from verifier.api.certifying import poll_of
from verifier.api.models import load
from verifier.checker import document
from verifier.checker.audit import Audit, audit, refusing_nonsense
from verifier.checker.outcomes import RefusedError
from verifier.results import Check, CheckedClaim, Evidence
from verifier.robustness.workers import SINGLE_THREADED_BLAS


class Opened(NamedTuple):
    """A certificate whose seal is intact."""

    name: str
    sha256: str
    stated: document.Record


def check(
    certificate: Any,
    network: Any,
    *,
    property: Literal["lipschitz", "label", "local", "global", "spec"] | None = None,
    eps: float | None = None,
    k: float | None = None,
    delta: float | None = None,
    inputs: Any = None,
    decision: str | None = None,
    norm: Norm | float | None = None,
    input_units: ArrayLike | Literal["range", "std"] | None = None,
    output_units: ArrayLike | None = None,
    fixed: Sequence[int | str] | None = None,
    rows: int | None = None,
    specification: str | os.PathLike[str] | None = None,
    confidence: float = 0.99,
    require: Literal["proof"] | None = None,
    timeout: float = 300.0,
    seed: int | None = None,
    workers: int | None = None,
    cancel: threading.Event | None = None,
) -> Check:
    """Check a certificate, without trusting the search that made it.

    The arguments from `property` to `specification` say which question you expect. Each that is given must match the
    certificate. If they are enough to ask a question, those left out must match too, with their usual defaults.

    Args:
        certificate: A path, or the file's content: `Result.certificate` as it is, or as bytes.
        network: Anything that `load` reads. Give a Network to insist on some outputs, or on a head.
        confidence: Of the checker's own test. The certificate's is used if it is higher.
        require: With "proof", fresh samples confirm nothing.
        seed: Of those samples. By default nobody can know it in advance.

    Raises:
        InputError: If the certificate is refused: damaged, about another model or question, or with false evidence.
    """
    settings = asking.settings_of(
        confidence=confidence,
        require=require,
        seed=secrets.randbits(53) if seed is None else seed,
        workers=workers,
        progress=None,
    )
    clock, read = effort.clock_of(timeout, cancel), opened(certificate)
    given = {"property": property, "eps": eps, "k": k, "delta": delta, "inputs": inputs, "decision": decision}
    given |= {"norm": norm, "input_units": input_units, "output_units": output_units, "fixed": fixed}
    given |= {"rows": rows, "specification": specification}
    if not isinstance(network, Network):
        network = load(network) if matching.is_whole(given) else network_for(read, network)
    with _refusing(read.name):
        document.check_model(read.stated["model"], network)
        asked = read.stated["question"]
        question, needs_proof = (
            matching.understood(asked),
            settings.needs_proof or asked["require"] == "proof",
        )
        confidence = max(settings.confidence, min(float(asked["confidence"]), 1 - 1e-15))
    expected = matching.expectation(question, given, network)
    for difference in matching.differences(question, expected):
        raise InputError(f"{read.name} is refused: it answers another question: {difference}")
    with _refusing(read.name), SINGLE_THREADED_BLAS:
        alpha = 0 if needs_proof else 1 - confidence
        found = audit(read.stated, network, alpha, settings.seed, settings.workers, poll_of(clock))
    if question["distribution"] is not None:
        question["distribution"]["description"] = found.distribution or "not read"
    claims = tuple(_claims(found, read.stated))
    evidence = _evidence(found.outcome, read.stated["verdict"], claims)
    return Check(
        outcome=found.outcome,
        verdict=read.stated["verdict"],
        evidence=evidence,
        confidence={"proof": 1.0, "statistical": confidence, None: None}[evidence],
        claims=claims,
        question=question,
        unmatched=matching.unmatched(question, expected),
        model=provenance.of_model(network),
        certificate={"name": read.name, "sha256": read.sha256},
        seed=settings.seed,
        seconds=clock.elapsed,
        versions=dict(provenance.versions()),
    )


def opened(certificate: Any) -> Opened:
    if isinstance(certificate, Opened):
        return certificate
    if isinstance(certificate, str) and certificate.startswith('{"'):
        certificate = certificate.encode()
    if isinstance(certificate, bytes):
        source = source_of("the certificate", certificate, document.MOST_BYTES)
    elif isinstance(certificate, str | os.PathLike):
        source = read_source(certificate, document.MOST_BYTES)
    else:
        raise InputError(
            f"the certificate is a {type(certificate).__name__}; give a path, or the file's content"
        )
    text = "".join(source.lines(document.MOST_BYTES))
    with _refusing(source.name):
        return Opened(source.name, source.sha256, document.parsed(text))


def network_for(
    read: Opened, model: Any, output: Sequence[str] | None = None, head: Head | None = None
) -> Network:
    """With the certificate's outputs and head, unless others are given."""
    with _refusing(read.name):
        stated = read.stated["model"]
        output, head = output or list(map(str, stated["outputs"])), head or stated["head"]
    try:
        return load(model, output=output, head=head)
    except InputError:
        plain = load(model)  # if that works, the likeliest cause is that this is another model
        with _refusing(read.name):
            document.check_model(stated, plain)
        raise


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        with refusing_nonsense():
            yield
    except RefusedError as refusal:
        raise InputError(f"{name} is refused: {refusal}") from None


def _claims(found: Audit, stated: Mapping[str, Any]) -> Iterator[CheckedClaim]:
    for claim, each in zip(stated["claims"], found.findings, strict=True):
        yield CheckedClaim(
            verdict=claim["verdict"],
            outcome=each.outcome,
            evidence=each.evidence,
            reason=each.reason or None,
            pieces={"bounded": each.bounded, "solved": each.solved, "open": each.open},
            open_mass=each.mass,
            **asdict(each.tally),
        )


def _evidence(outcome: str, verdict: str, claims: Sequence[CheckedClaim]) -> Evidence | None:
    """The weakest among the claims that the outcome rests on."""
    if outcome == "inconclusive":
        return None
    used = (c for c in claims if c.outcome == outcome and (outcome == "refuted" or c.verdict == verdict))
    return "proof" if all(claim.evidence == "proof" for claim in used) else "statistical"
