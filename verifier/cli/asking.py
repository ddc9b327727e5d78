"""The commands that answer one request of `verifier.api`. Their flags are derived from the request's class."""

import inspect
import shlex
import threading
import time
from collections.abc import Callable
from typing import Any

from frontends.errors import InputError
from verifier.api.requests.base import Request
from verifier.api.requests.command import Command
from verifier.api.requests.neurons import GenerationRequest
from verifier.api.requests.options import MissingOptionError, Texts
from verifier.api.requests.verdicts import ProfileRequest
from verifier.cli import options
from verifier.cli.live import cancel_on_interrupt, live_bounds
from verifier.cli.status import Status
from verifier.cli.streams import show, tell
from verifier.results import Progress


def command_for(kind: type[Request]) -> Callable[..., Status]:
    """Return the function that runs a request type's command, with a signature and docstring for Typer to read."""

    def command(*, json: options.Json = False, **given: Any) -> Status:
        texts = Texts()
        for name, value in given.items():
            if value is not None and value != []:
                written = str(value).lower() if isinstance(value, bool) else value
                texts[name] = tuple(written) if isinstance(written, list) else (written,)
        return ask(Command(kind, texts), json=json)

    parameters = [options.parameter(option) for option in kind.options().values()]
    parameters.append(inspect.signature(command).parameters["json"])
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__doc__ = inspect.getdoc(kind)
    return command


def ask(command: Command, *, json: bool) -> Status:
    started, request = time.monotonic(), _request_of(command)
    from verifier.api.running import Run
    from verifier.cli.answers import described, status_of

    run = Run(command, ["--json"] * json, spent=time.monotonic() - started)
    eps, has_result = vars(request).get("eps"), threading.Event()
    if not isinstance(request, GenerationRequest):  # generation has no result until its seeds are evaluated
        has_result.set()
    with cancel_on_interrupt(has_result.is_set) as cancel:
        with live_bounds(eps if isinstance(eps, float) else 0, cancel, run.reading.account) as show_progress:

            def progress(now: Progress) -> None:
                has_result.set()
                show_progress(now)

            answer = run.answer(progress, cancel)
        interrupted = cancel.is_set()
        with run.delivering(answer):
            show(*([answer.to_json()] if json else described(answer, command)))
        with live_bounds(0, cancel, ()) as show_progress:
            warnings = run.add_curve(answer, show_progress, cancel)
        tell(*(f"verify: {warning}" for warning in warnings))
    return Status.INTERRUPTED if interrupted else status_of(answer)


def _request_of(command: Command) -> Request:
    try:
        return command.request
    except MissingOptionError as missing:
        needs_k = "k" not in command.texts and "label" not in command.texts.get("property", ())
        if command.kind.command != "robustness" or not needs_k:
            raise InputError(f"{missing}; see `verify {command.kind.command} --help`") from None
    # Whatever else is missing, the user must first find a k.
    shared = ProfileRequest.options().keys() - {"report", "junit", "confidence", "timeout", "seed", "workers"}
    texts = {"delta": ("D",)} | {name: texts for name, texts in command.texts.items() if name in shared}
    words = ["verify", "profile", *command.flags({"model"})]
    for names in ({"delta"}, {"eps"}, shared - {"delta", "eps"}):
        words += Command(command.kind, texts).flags(names)
    raise InputError(
        "missing option '--k', which only --property label can do without; to see which k hold, run "
        f"`{shlex.join(words)}`"
    )
