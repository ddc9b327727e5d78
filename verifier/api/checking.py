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
from frontends.onnx import read_network
from verifier.api import asking, effort, matching, provenance
from verifier.api.certifying import poll_of
from verifier.api.models import for_decision
from verifier.checker import document
from verifier.checker.audit import Audit, audit, refusing_nonsense
from verifier.checker.outcomes import RefusedError
from verifier.engine.workers import SINGLE_THREADED_BLAS
from verifier.results import Arithmetic, Check, CheckedClaim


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
    arithmetic: Arithmetic = "auto",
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
        arithmetic: With "auto", `holds` is confirmed only if a replay on the file does not refute it, however the
            certificate was made. With "real", only the real function counts.
        confidence: Of the checker's own test. The certificate's is used if it is higher.
        require: With "proof", fresh samples confirm nothing.
        seed: Of those samples. By default nobody can know it in advance.

    Raises:
        InputError: If the certificate is refused: damaged, about another model or question, or with false evidence.
    """
    settings = asking.settings_of(
        arithmetic=arithmetic,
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
    network = network_for(read, network, given)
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
        alphas = (1 - confidence) * (not needs_proof), (1 - confidence) * (settings.arithmetic == "auto")
        found = audit(read.stated, network, alphas, settings.seed, settings.workers, poll_of(clock))
    if question["distribution"] is not None:
        question["distribution"]["description"] = found.distribution or "not read"
    if network._decision is not None:
        question["decision_output"] = network._decision.output
    claims = tuple(_claims(found, read.stated))
    grounds = _grounds(found.outcome, read.stated["verdict"], claims)
    evidence = max(
        (claim.evidence for claim in grounds if claim.evidence), key="statistical".__eq__, default=None
    )
    return Check(
        outcome=found.outcome,
        verdict=read.stated["verdict"],
        evidence=evidence,
        function="file" if any(claim.function == "file" for claim in grounds) else "real",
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
    read: Opened,
    model: Any,
    given: Mapping[str, Any],
    output: Sequence[str] | None = None,
    head: Head | None = None,
) -> Network:
    """The model as the question that is `given` would read it, or if that is no whole one, as the certificate did."""
    with _refusing(read.name):
        stated, asked, is_whole = read.stated["model"], read.stated["question"], matching.is_whole(given)
        own = [str(asked["decision_output"])] if asked.get("decision_output") else []
        decides = bool(own) or (is_whole and "decision" in asked and given["decision"] is None)
        if not is_whole:
            output, head = output or [*map(str, stated["outputs"]), *own], head or stated["head"]
    if isinstance(model, Network):
        return for_decision(model) if decides else model
    try:
        return read_network(model, output=output or (), head=head or "as-is", for_decision=decides)
    except InputError:
        plain = read_network(
            model, for_decision=decides
        )  # if that works, the likeliest cause is another model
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
            function=each.function,
            replayed=each.replayed,
            reason=each.reason or None,
            pieces={"bounded": each.bounded, "solved": each.solved, "open": each.open},
            open_mass=each.mass,
            **asdict(each.tally),
        )


def _grounds(outcome: str, verdict: str, claims: Sequence[CheckedClaim]) -> list[CheckedClaim]:
    """The claims that the outcome rests on."""
    if outcome == "inconclusive":
        return []
    return [c for c in claims if c.outcome == outcome and (outcome == "refuted" or c.verdict == verdict)]
