"""The public function `check`, which checks a certificate independently of the search that wrote it."""

import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

from frontends.data.source import read_source, source_of
from frontends.errors import InputError
from frontends.network import Network
from frontends.onnx import read_network
from frontends.vnnlib.outputs import outputs_for
from verifier.api import asking, matching, provenance
from verifier.api.certifying import poll_of
from verifier.api.inputs import distribution_of
from verifier.api.models import example_shapes, for_decision
from verifier.api.requests.base import answers
from verifier.api.requests.inspecting import CheckRequest
from verifier.api.requests.sources import ModelFile
from verifier.checker import document
from verifier.checker.audit import Audit, audit, refusing_nonsense
from verifier.checker.outcomes import RefusedError
from verifier.engine.clock import Clock
from verifier.engine.workers import SINGLE_THREADED_BLAS
from verifier.results import Check, CheckedClaim


class Opened(NamedTuple):
    """A certificate that has been read and parsed, and whose checksum matches its content."""

    name: str
    sha256: str
    stated: document.Record


@answers(CheckRequest)
def check(request: CheckRequest) -> Check:
    """Check a certificate, without trusting the search that made it.

    The arguments from `property` to `fixed` state the question that you expect, and each one given must match the
    certificate. If they state a complete question, omitted arguments take their usual defaults and must match too. To
    require particular outputs or a `head`, pass a Network that was loaded with them.

    With `arithmetic="auto"`, `holds` is confirmed only if test runs of the ONNX file in onnxruntime do not refute it,
    however the certificate was made. The certificate's confidence is used if it is higher than `confidence`. A
    certificate that is damaged, is about another model or question, or has false evidence raises InputError.
    """
    seed = secrets.randbits(53) if request.seed is None else request.seed
    settings = asking.settings_of(replace(request, seed=seed))
    clock, read = Clock.charged(request.timeout, request.cancel), opened(request.certificate)
    network = network_for(read, request)
    inputs = None if request.inputs is None else distribution_of(request.inputs, network)
    given = vars(request) | {"inputs": inputs}
    with _refusing(read.name):
        document.check_model(read.stated["model"], network)
        asked = read.stated["question"]
        question = matching.understood(asked)
        needs_proof = settings.needs_proof or asked["require"] == "proof"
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
    kinds = [claim.evidence for claim in grounds if claim.evidence]
    evidence = max(kinds, key="statistical".__eq__, default=None)  # report the weakest evidence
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
        kind = type(certificate).__name__
        raise InputError(f"the certificate is a {kind}; give a path, or the file's content")
    text = "".join(source.lines(document.MOST_BYTES))
    with _refusing(source.name):
        return Opened(source.name, source.sha256, document.parsed(text))


def network_for(read: Opened, request: CheckRequest) -> Network:
    """Load the model to check a certificate against.

    The outputs, head and input shapes default to the certificate's, unless the request states a complete question.
    """
    given, model = vars(request), request.network
    output, head, shapes = None, None, []
    if isinstance(file := request.network, ModelFile):
        model, output, head, shapes = file.model, list(file.output), file.head, list(file.input_shape)
    with _refusing(read.name):
        stated, asked, is_whole = read.stated["model"], read.stated["question"], matching.is_whole(given)
        own = [str(asked["decision_output"])] if asked.get("decision_output") else []
        decides = bool(own) or (is_whole and "decision" in asked and given["decision"] is None)
        if not is_whole:
            output, head = output or [*map(str, stated["outputs"]), *own], head or stated["head"]
            shapes = shapes or [*map(str, stated.get("input_shapes", ()))]
    if isinstance(model, Network):
        return for_decision(model) if decides else model
    if not output and request.specification is not None:
        output = list(outputs_for(request.specification, model))
    examples = partial(example_shapes, request.inputs)
    read_as = partial(read_network, model, for_decision=decides, input_shape=shapes, examples=examples)
    try:
        return read_as(output=output or (), head=head or "as-is")
    except InputError:
        # If the model can be read with its default outputs, it is probably not the certificate's model.
        plain = read_as()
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
            tail_mass=each.excused,
            **asdict(each.tally),
        )


def _grounds(outcome: str, verdict: str, claims: Sequence[CheckedClaim]) -> list[CheckedClaim]:
    """Return the claims that justify the check's overall outcome. An inconclusive check has none."""
    if outcome == "inconclusive":
        return []
    return [c for c in claims if c.outcome == outcome and (outcome == "refuted" or c.verdict == verdict)]
