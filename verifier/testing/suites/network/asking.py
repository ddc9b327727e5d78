"""Answers questions by running their commands, each in a process of its own."""

import asyncio
import hashlib
import os
import tempfile
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

from frontends.errors import InputError
from verifier.report.wording.figures import percent
from verifier.testing.blackbox.models.model import Model
from verifier.testing.blackbox.models.secrets import Secrets
from verifier.testing.blackbox.parameters import Parameter
from verifier.testing.blackbox.subject import Layout, Prediction, Sample
from verifier.testing.suites.network.extents import extent_of

if TYPE_CHECKING:
    from verifier.batch.orders import Outcome

KEYS = (
    Parameter("onnx", "file", "The network.", required=True),
    Parameter(
        "output", "columns", "The outputs to use, each as NAME[:INDICES]. Needed if there are several.", []
    ),
    Parameter("concurrency", "integer", "The most questions under way at once.", 1, least=1, most=256),
)
_BOUNDS = "p is "


def without_writes(question: Sample) -> Sample:
    """A replay must not write over the certificate of another model."""
    return question | {"writes": []}


def open_model(settings: Mapping[str, Any], layout: Layout, folder: str) -> Model:
    from verifier.batch.orders import Order
    from verifier.batch.processes import Processes, memory_share

    path, processes = settings["onnx"], Processes()
    try:
        with open(path, "rb") as file:
            mark = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    scratch, said = tempfile.TemporaryDirectory(), defaultdict[str, str](str)
    outputs = [word for output in settings["output"] for word in ("--output", str(output))]

    def request(batch: Sequence[Sample]) -> list[str]:
        (question,) = batch
        return [
            question["command"],
            os.path.abspath(path),
            *outputs,
            *question["options"],
            *question["writes"],
        ]

    async def run(words: Sequence[str], progress: str | None) -> "Outcome | None":
        order = Order(
            (*words, "--json"), os.getcwd(), memory_share(settings["concurrency"]), inf, inf, progress
        )
        left = threading.Event()
        try:
            return await asyncio.to_thread(processes.run, order, left.is_set)
        finally:
            left.set()

    async def send(words: Sequence[str]) -> "tuple[Outcome | None, Outcome | None]":
        """A counterexample can be drawn only with the shape of the input."""
        outcome = await run(words, os.path.join(scratch.name, words[0]))
        has_example = outcome and outcome.result and outcome.result.get("counterexample")
        return outcome, await run(["inspect", os.path.abspath(path), *outputs], None) if has_example else None

    def read(reply: "tuple[Outcome, Outcome | None]", batch: Sequence[Sample]) -> list[Prediction]:
        prediction, reading = _prediction(*reply), batch[0].get("reading")
        if "result" in prediction and reading and not Path(reading["data"]).is_fifo():
            prediction["extent"] = extent_of(path, settings["output"], reading)
        return [prediction]

    def doing(question: Sample) -> str:
        """Its last line is all that a cancelled proof leaves, so a line without bounds replaces none with them."""
        command, options = question["command"], question["options"]
        with suppress(OSError):
            line = Path(scratch.name, command).read_text()
            if _BOUNDS in line and "--confidence" in options:
                confidence = percent(float(options[options.index("--confidence") + 1]))
                line += f"; bounds from samples hold at {confidence} confidence"
            if _BOUNDS in line or _BOUNDS not in said[command]:
                said[command] = line
        return said[command]

    def close() -> None:
        processes.close()
        scratch.cleanup()

    return Model(
        request=request,
        send=send,
        read=read,
        secrets=Secrets(),
        heading=[f"ask about {path}"],
        takes_one=True,
        mark=mark,
        close=lambda: asyncio.to_thread(close),
        doing=doing,
    )


def _prediction(outcome: "Outcome", summary: "Outcome | None") -> dict[str, Any]:
    if outcome.refused:
        raise InputError(outcome.message)
    inputs = summary.result["inputs"] if summary and summary.result else []
    shape = {"shape": inputs[0]["shape"]} if len(inputs) == 1 else {}
    return {"error": outcome.message} if outcome.result is None else {"result": outcome.result, **shape}
