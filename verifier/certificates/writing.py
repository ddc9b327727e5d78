"""Turns a result into the JSON text of its certificate."""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from frontends.ir import Array
from frontends.network import Network
from frontends.stopping import polling
from verifier.certificates import evidence
from verifier.checker.audit import refusing_nonsense, threads
from verifier.checker.document import FORMAT, SCHEMA, Record, seal
from verifier.checker.outcomes import Poll, RefusedError, UndecidedError
from verifier.checker.question import Reader
from verifier.checker.safety import Map
from verifier.results import Counterexample, Evidence, Function, Probability, Result, Verdict, Work


class Claim(NamedTuple):
    """What the search found for one question, which the certificate is to support."""

    verdict: Verdict
    evidence: Evidence | None
    probability: Probability
    counterexample: Counterexample | None
    rational_pair: tuple[Array, Array] | None
    work: Work
    function: Function
    tails: Sequence[tuple[int, float]]


class Written(NamedTuple):
    text: str
    shortfalls: list[str]


def attachments(arrays: Iterable[Array], files: Iterable[bytes]) -> dict[str, str]:
    """Compresses arrays and files to embed in a certificate, each keyed by the SHA-256 of its content."""
    contents = (*(np.ascontiguousarray(array, "<f8").tobytes() for array in arrays), *files)
    return {hashlib.sha256(content).hexdigest(): _packed(content) for content in contents}


def written(
    result: Result,
    claims: Sequence[Claim],
    models: Sequence[Network],
    attached: Record,
    workers: int,
    preparing: Poll,
    limits: Iterator[evidence.Limit],
) -> Written:
    """Returns the certificate's JSON text, and any reasons to expect that the checker will fail to confirm it.

    `preparing` is polled while the question is read, and `limits` gives each claim's time limit. Of the `attached`
    files and arrays, only those that the question refers to are kept.
    """
    named = json.dumps(result.question)
    document = {
        "format": FORMAT,
        "schema": SCHEMA,
        "verdict": result.verdict,
        "evidence": result.evidence,
        "model": result.model,
        "question": result.question,
        "search": {name: getattr(result, name) for name in ("seed", "confidence", "arithmetic", "versions")},
        "claims": [_stated(claim) for claim in claims],
        "attachments": {sha256: packed for sha256, packed in attached.items() if sha256 in named},
    }
    document = json.loads(json.dumps(document))  # as the checker will see it
    with threads(workers) as each:
        try:
            with polling(preparing), refusing_nonsense():
                reader = Reader(document, *models)
            shortfalls = [
                _support(reader, number, claim, stated, result, each, next(limits))
                for number, (claim, stated) in enumerate(zip(claims, document["claims"], strict=True))
            ]
        except UndecidedError as reason:
            shortfalls = [str(reason)]
        except RefusedError as refusal:  # the checker derives parts of a question again, and may disagree
            shortfalls = [f"The checker will find that {refusal}."]
    distinct = list(dict.fromkeys(filter(None, shortfalls)))
    document["unchecked"] = distinct
    document["sha256"] = seal(document)
    # Each field gets its own line, so that a person can read the question at the top of the file.
    lines = (f"{json.dumps(name)}: {json.dumps(value, allow_nan=False)}" for name, value in document.items())
    return Written("{" + ",\n ".join(lines) + "}\n", distinct)


def _stated(claim: Claim) -> dict[str, Any]:
    found, work = claim.counterexample, claim.work
    pair = None
    if found is not None and claim.verdict == "violated":
        x, x_prime = claim.rational_pair or (found.x, found.x_prime or found.x)
        pair = {"x": [str(mpq(value)) for value in x], "x_prime": [str(mpq(value)) for value in x_prime]}
    return {
        "verdict": claim.verdict,
        "evidence": claim.evidence,
        "function": claim.function,
        "probability": asdict(claim.probability),
        "sampling": {"samples": work.samples, "violations": work.violations, "doubtful": work.doubtful},
        "counterexample": pair,
        "partition": None,
        "cases": [],
    }


def _support(
    reader: Reader,
    number: int,
    claim: Claim,
    stated: dict[str, Any],
    result: Result,
    each: Map,
    limit: evidence.Limit,
) -> str | None:
    """Builds a partition of the inputs into boxes that supports the claim, and stores it in the JSON object `stated`.

    Returns a sentence that says why the checker is expected to fail to confirm the claim, or None if it should succeed.
    """
    if claim.verdict == "unknown":
        return "The search did not decide, so there is no claim to check."
    with refusing_nonsense():
        question = reader.on_file(number) if claim.function == "file" else reader.question(number)
    against = None
    if claim.verdict == "violated":
        against = evidence.for_violation(question, stated["counterexample"], limit(1))
        if question.eps == 0:
            return against
    found = evidence.none_for(question, against)
    if against is None:
        holds, needed = claim.verdict == "holds", result.question["require"] == "proof"
        provable = holds or evidence.can_prove_violation(question)
        gatherer = evidence.Gatherer(
            question,
            claim.probability,
            wants_proof=holds and claim.evidence == "proof",
            needs_proof=provable and needed,
        )
        if needed and not provable:
            against = "The checker proves such a violation only at eps = 0, and a proof was required."
        if (slope := gatherer.slope_under_noise(limit)) is not None:
            found = found._replace(slope=slope)
        elif (fields := gatherer.without_partition(claim.tails, each, limit)) is None:
            found = gatherer.gather(each, limit)
        else:
            stated |= fields[0]
            against = against or fields[1]
    stated["partition"], stated["cases"] = _packed(found.nodes.astype("<i4").tobytes()), found.cases
    if found.marks and len(found.nodes) > len(question.property.law.lower):
        stated["marks"] = {
            str(axis): _packed(own.astype("<f8").tobytes()) for axis, own in found.marks.items()
        }
    if found.has_shares:
        stated["shares"] = True
    if found.slope is not None:
        parts = {
            "splits": found.slope.splits.astype("<i4"),
            "multipliers": found.slope.multipliers.astype("<f8"),
        }
        stated["slope"] = {name: _packed(part.tobytes()) for name, part in parts.items()}
    if found.neurons:
        stated["neurons"] = [
            {"clauses": clauses} | {name: _packed(part.tobytes()) for name, part in parts.items()}
            for clauses, parts in found.neurons
        ]
    is_lacking = claim.verdict == "holds" and not question.property.is_settled
    return against or (question.property.incomplete if is_lacking else None) or found.shortfall


def _packed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content)).decode()
