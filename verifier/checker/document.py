"""Reads a certificate's file, and checks that it is about the given model. docs/certificates.md has the format."""

import base64
import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from frontends.data.source import Source, source_of
from frontends.network import Network
from verifier.checker.outcomes import RefusedError

FORMAT, SCHEMA = "probverify certificate", 4
"""The format's name and version. Before version 4, claims have no `marks` or `shares`, and discrete inputs are halved
as continuous ones are. Before version 3 they have no `neurons`. In version 1 they have no `function` either, and are
all about real arithmetic."""
MOST_BYTES = 1 << 29
"""The size limit of a certificate's file, and of each packed part once it is decompressed."""

Record = Mapping[str, Any]


def seal(document: Record) -> str:
    """Returns the certificate's SHA-256, to detect accidental damage. It is no signature: a forger can recompute it."""
    rest = {name: value for name, value in document.items() if name != "sha256"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def parsed(text: str) -> Record:
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_no_constant)
        sealed = seal(document) if isinstance(document, dict) else None
    except RecursionError:
        raise RefusedError("it nests deeper than the limit of Python's JSON reader") from None
    except ValueError as error:
        cause = "is cut short or damaged" if FORMAT in text[:200] else "is not a certificate"
        raise RefusedError(f"it {cause}: {error}") from None
    if sealed is None or document.get("format") != FORMAT:
        raise RefusedError("it is not a certificate; `--certificate FILE` makes one")
    if (version := document.get("schema")) not in range(1, SCHEMA + 1):
        raise RefusedError(f"its format has version {version!r}, and this checker reads 1 to {SCHEMA}")
    if document.get("sha256") != sealed:
        raise RefusedError(
            "it was changed after it was written: its content does not have the hash that it states"
        )
    record: Record = document
    return record


def unpacked(text: str) -> bytes:
    stream = zlib.decompressobj()
    content = stream.decompress(base64.b64decode(text, validate=True), MOST_BYTES)
    if not stream.eof or stream.unused_data:
        raise RefusedError(f"a packed part is cut short, or larger than the limit of {MOST_BYTES >> 20} MiB")
    return content


def attachment(document: Record, sha256: str) -> bytes:
    content = unpacked(document["attachments"][sha256])
    if hashlib.sha256(content).hexdigest() != sha256:
        raise RefusedError("an attachment does not have the hash that the question gives for it")
    return content


def specification(document: Record) -> Source:
    """Returns the VNN-LIB file that a certificate's question is about."""
    stored = attachment(document, document["question"]["specification"]["sha256"])
    return source_of("the certificate's specification", stored, MOST_BYTES)


def check_models(document: Record, models: Sequence[Network]) -> None:
    stated = [document["model"], *filter(None, [document["question"].get("other")])]
    if len(stated) != len(models):
        raise RefusedError(
            "it is about two models; give the second with --other"
            if stated[1:]
            else "it is about one model; leave --other out"
        )
    for record, network in zip(stated, models, strict=True):
        check_model(record, network)


def check_model(stated: Record, network: Network) -> None:
    if stated["sha256"] != network.sha256:
        hashes = f"its SHA-256 begins {str(stated['sha256'])[:12]}, and that of {network.name} {network.sha256[:12]}"
        raise RefusedError(f"it is about another model: {hashes}")
    if stated["external_sha256"] != dict(network._external_sha256):
        raise RefusedError(f"it is about other external weights than those of {network.name}")
    if (shapes := stated.get("input_shapes", [])) != list(network._input_shapes):
        raise RefusedError(f"it is about the input shapes {shapes}, and not {list(network._input_shapes)}")
    ports = [
        port.name + (f":{','.join(map(str, port.indices))}" if port.indices else "")
        for port in network.outputs
    ]
    if (stated["outputs"], stated["head"]) != (ports, network.head):
        raise RefusedError(
            f"it is about the outputs {stated['outputs']} with the head {stated['head']!r}, and not {ports} with "
            f"{network.head!r}"
        )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Builds a JSON object, refusing a repeated key, since other parsers might pick a different one of its values."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key occurs twice")
    return found


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")
