"""What every command does around its function: read the inputs, show progress, and deliver the result."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import inf
from typing import TYPE_CHECKING, TypeVar

from typer import Context

import verifier
from frontends.stopping import overtime, polling
from verifier import report
from verifier.cli import exports
from verifier.cli.files import check_targets, delivering
from verifier.cli.groups import DataFile, Effort, Laws, Outputs, Reports, command_words
from verifier.cli.live import cancel_on_interrupt, live_bounds
from verifier.cli.status import Status
from verifier.cli.streams import show, tell
from verifier.engine.clock import Clock, charging
from verifier.report.extras import Extras, input_shape
from verifier.whole_files import write_whole

if TYPE_CHECKING:
    from frontends.network import Network
    from verifier.cli.inputs import Inputs

Answer = TypeVar("Answer", "verifier.Result", "verifier.LocalResult", "verifier.Profile")

_CURVE_SECONDS = 4.0
_LATE = 0.25  # seconds past the time limit, from which there is no room for a curve
_READING_OVERTIME = 1.0  # a search with no time still gives a result, but a model that is not read gives none


@contextmanager
def reading(clock: Clock) -> Iterator[None]:
    """Raises StoppedError if reading the files takes all of the time."""
    with polling(clock.check), overtime(_READING_OVERTIME):
        yield


class Run:
    """Making one checks the files to be written, and reads the models and the inputs."""

    def __init__(
        self,
        context: Context,
        models: Sequence[str],
        outputs: Outputs,
        laws: Laws,
        data: DataFile,
        effort: Effort,
        reports: Reports,
        writes: Mapping[str, str | None],
        reads: Sequence[str] = (),
        *,
        for_decision: bool = False,
        searches: int | None = 1,
    ) -> None:
        """`for_decision` is for a question about labels in which the user states no decision.

        The time limit is for each of so many `searches`, or of an unknown number. They share the cost of reading.
        """
        self.clock = Clock(effort.timeout * (searches or inf))
        from frontends.onnx import read_network
        from verifier.cli.inputs import read_inputs

        writes = {"--report": reports.report, "--junit": reports.junit, **writes}
        check_targets(writes, [*models, *reads, *(laws.region or ()), *(laws.dist or ()), *(data.data or ())])
        self._effort, self._writes = effort, writes
        self._page, self._command = reports.report, command_words(context)
        with reading(self.clock):
            self.networks = [
                read_network(model, output=outputs.output or (), head=outputs.head, for_decision=for_decision)
                for model in models
            ]
            self.network: Network = self.networks[0]
            self.inputs: Inputs = read_inputs(self.network, laws, data)
        self.searches = searches or 1
        self.extras = Extras(shape=input_shape(self.network))

    def wanted(self, counterexamples: str | None) -> int:
        """How many counterexamples to ask for: for the file of that name, or for the page."""
        if counterexamples is not None or self._page is None:
            return exports.wanted(counterexamples)
        from verifier.report.pages.maps import examples_wanted

        return examples_wanted(self.network.input_size, self.extras.shape)

    def finish(
        self,
        ask: Callable[..., Answer],
        eps: float,
        describe: Callable[[Answer], list[str]] | None,
        status: Callable[[Answer], Status],
        contents: Mapping[str, Callable[[Answer], str | bytes]],
        profile: Callable[..., "verifier.Profile"] | None = None,
    ) -> Status:
        """`ask` gets the arguments about effort and progress. Without `describe`, the result is shown as JSON.

        Each file is written even if the result cannot be shown, or another file fails. `profile` gets the same
        arguments as `ask`, and gives the page its curve.
        """
        extras = replace(self.extras, no_profile="the run ended before it was measured" * bool(profile))
        page = partial(report.page, command=self._command, extras=extras)
        contents = {**contents, "--report": page, "--junit": report.junit}
        with cancel_on_interrupt() as cancel:
            with (
                live_bounds(eps, cancel, self.inputs.account) as progress,
                charging(self.clock.elapsed / self.searches),
            ):
                answer = ask(**vars(self._effort), progress=progress, cancel=cancel)
            interrupted = cancel.is_set()
            wanted = {flag: path for flag, path in self._writes.items() if path is not None}
            with delivering((path, partial(contents[flag], answer)) for flag, path in wanted.items()):
                show(*([answer.to_json()] if describe is None else describe(answer)))
            is_late = self.clock.elapsed > self.clock.timeout + _LATE
            if profile is not None and self._page is not None and not (cancel.is_set() or is_late):
                self._add_curve(self._page, answer, profile, cancel)
        return Status.INTERRUPTED if interrupted else status(answer)

    def _add_curve(
        self, path: str, answer: Answer, profile: Callable[..., "verifier.Profile"], cancel: threading.Event
    ) -> None:
        """The verdict is out and its page is written, so nothing that happens here may change either."""
        effort = replace(self._effort, timeout=min(self._effort.timeout, _CURVE_SECONDS))
        try:
            try:
                lacking = max(effort.timeout - self.clock.remaining, 0.0)
                with live_bounds(0, cancel, ()) as progress, charging(lacking):
                    found = profile(
                        **vars(effort),
                        progress=lambda now: progress(replace(now, stage="p against k, for the report")),
                        cancel=cancel,
                    )
                extras = replace(self.extras, profile=found)
            except Exception as error:
                extras = replace(self.extras, no_profile=f"measuring it failed ({_cause(error)})")
                tell(f"verify: the report has no curve of p against k: {_cause(error)}")
            write_whole(path, report.page(answer, command=self._command, extras=extras))
        except Exception as error:
            tell(f"verify: the report stays without a curve of p against k: {_cause(error)}")


def _cause(error: Exception) -> str:
    return str(error) or type(error).__name__
