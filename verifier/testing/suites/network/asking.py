"""The model client of a network subject. It runs each request in a process of its own."""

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
from typing import Any

from frontends.errors import InputError
from verifier.api.processes.orders import Order, Outcome
from verifier.api.requests.command import Command
from verifier.report.wording.figures import percent
from verifier.testing.blackbox.models.model import Model
from verifier.testing.blackbox.models.secrets import Secrets
from verifier.testing.blackbox.parameters import Parameter
from verifier.testing.blackbox.subject import Layout, Prediction, Sample
from verifier.testing.suites.network.extents import with_scale
from verifier.testing.suites.network.questions import command_of

KEYS = (
    Parameter("onnx", "file", "The network.", required=True),
    Parameter(
        "output", "columns", "The outputs to use, each as NAME[:INDICES]. Needed if there are several.", []
    ),
    Parameter("concurrency", "integer", "The most questions under way at once.", 1, least=1, most=256),
)
_BOUNDS = "p is "


def without_writes(question: Sample) -> Sample:
    """Return the request without its output files, so that a replay cannot overwrite another model's certificate."""
    return question | {"writes": []}


def open_model(settings: Mapping[str, Any], layout: Layout, folder: str) -> Model:
    from verifier.api.processes.pool import Processes, memory_share

    path, processes = settings["onnx"], Processes()
    try:
        with open(path, "rb") as file:
            mark = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    scratch, said = tempfile.TemporaryDirectory(), defaultdict[str, str](str)
    model = {"model": (os.path.abspath(path),), "output": tuple(map(str, settings["output"]))}

    def request(batch: Sequence[Sample]) -> Command:
        (question,) = batch
        return command_of(question).with_texts(model)

    async def send(command: Command) -> Outcome | None:
        memory = memory_share(settings["concurrency"])
        progress = os.path.join(scratch.name, command.kind.command)
        order = Order(command, os.getcwd(), memory, inf, inf, progress, wants_extent=True)
        left = threading.Event()
        try:
            return await asyncio.to_thread(processes.run, order, left.is_set)
        finally:
            left.set()

    def doing(question: Sample) -> str:
        """Return a verification request's latest progress line with probability bounds, or else its latest line."""
        # If the proof is cancelled, these bounds are all that is left of it.
        name = question["command"]
        with suppress(OSError):
            line = Path(scratch.name, name).read_text()
            if _BOUNDS in line and (confidence := command_of(question).texts.get("confidence")):
                line += f"; bounds from samples hold at {percent(float(confidence[0]))} confidence"
            if _BOUNDS in line or _BOUNDS not in said[name]:
                said[name] = line
        return said[name]

    def close() -> None:
        processes.close()
        scratch.cleanup()

    return Model(
        request=request,
        send=send,
        read=lambda outcome, batch: [_prediction(outcome, *batch)],
        secrets=Secrets(),
        heading=[f"ask about {path}"],
        takes_one=True,
        mark=mark,
        close=lambda: asyncio.to_thread(close),
        doing=doing,
    )


def _prediction(outcome: Outcome, question: Sample) -> Prediction:
    if outcome.refused:
        raise InputError(outcome.message)
    if outcome.result is None:
        return {"error": outcome.message}
    prediction: dict[str, Any] = {"result": outcome.result}
    if outcome.input_shape is not None and outcome.result.get("counterexample"):
        prediction["shape"] = list(outcome.input_shape)  # so that a page can draw the counterexample
    if outcome.extent is not None:
        scale = command_of(question).texts.get("data_scale", (None,))[0]
        prediction["extent"] = with_scale(outcome.extent, scale)
    return prediction
