"""What every command does around its function: read the inputs, show progress, and deliver the result."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, TypeVar

import verifier
from verifier.cli.files import check_targets, write_whole
from verifier.cli.groups import DataFile, Effort, Laws, Outputs
from verifier.cli.live import cancel_on_interrupt, live_bounds
from verifier.cli.status import Status
from verifier.cli.streams import show

if TYPE_CHECKING:
    from frontends.network import Network
    from verifier.cli.inputs import Inputs

Answer = TypeVar("Answer", "verifier.Result", "verifier.LocalResult", "verifier.Profile")


class Run:
    """Making one checks the files to be written, and reads the models and the inputs."""

    def __init__(
        self,
        models: Sequence[str],
        outputs: Outputs,
        laws: Laws,
        data: DataFile,
        effort: Effort,
        writes: Mapping[str, str | None],
        reads: Sequence[str] = (),
    ) -> None:
        from verifier.cli.inputs import read_inputs

        check_targets(writes, [*models, *reads, *(laws.region or ()), *(laws.dist or ()), *(data.data or ())])
        self._effort, self._writes = effort, writes
        self.networks = [
            verifier.load(model, output=outputs.output or (), head=outputs.head) for model in models
        ]
        self.network: Network = self.networks[0]
        self.inputs: Inputs = read_inputs(self.network, laws, data, effort.seed)

    def finish(
        self,
        ask: Callable[..., Answer],
        eps: float,
        describe: Callable[[Answer], list[str]] | None,
        status: Callable[[Answer], Status],
        contents: Mapping[str, Callable[[Answer], str | bytes]],
    ) -> Status:
        """`ask` gets the arguments about effort and progress. Without `describe`, the result is shown as JSON.

        Each file is written even if the result cannot be shown, or another file fails.
        """
        with cancel_on_interrupt() as cancel:
            with live_bounds(eps, cancel, self.inputs.account) as progress:
                answer = ask(**vars(self._effort), progress=progress, cancel=cancel)
            with ExitStack() as files:
                for flag, path in self._writes.items():
                    if path is not None:
                        files.callback(
                            lambda flag, path: write_whole(path, contents[flag](answer)), flag, path
                        )
                show(*([answer.to_json()] if describe is None else describe(answer)))
        return Status.INTERRUPTED if cancel.is_set() else status(answer)
