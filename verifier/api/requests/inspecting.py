"""The requests of `verify check` and `verify inspect`."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any, Literal

from frontends.errors import InputError
from verifier.api.requests import relations, shared
from verifier.api.requests.base import Request
from verifier.api.requests.options import File, Option, Section
from verifier.api.requests.shared import Analysis, Statistics, Threads


@dataclass(frozen=True, eq=False)
class CheckRequest(Threads, Statistics, Analysis):
    """Check a certificate, without trusting the search that made it.

    Every bound is derived again, and a statistical claim is tested on fresh samples. The ONNX file is also run, as a
    cross-check. Flags such as --eps and --delta state the question that you expect, and each one given must match the
    certificate. To gate a release on the check, state the whole question.

    Exit status: 0 only for a confirmed `holds`, 1 for a confirmed `violated`, 2 for a certificate that is refused or
    refuted, 3 if the check is inconclusive.
    """

    command, function = "check", "verifier.api.checking:check"

    certificate: Annotated[
        Any,
        Option(
            "CERTIFICATE",
            "A file that --certificate wrote.",
            Section.ARGUMENTS,
            file=File.READ,
            python_help="A path, or the file's content: `Result.certificate` as it is, or as bytes.",
        ),
    ]
    network: shared.OneModel
    _: KW_ONLY
    property: Annotated[
        Literal["lipschitz", "label", "local", "global", "spec", "equivalence", "fairness", "monotone"]
        | None,
        Option("", "The kind of question. With --other, label is the equivalence of labels."),
    ] = None
    other: Annotated[
        Any,
        replace(
            relations.OTHER, help="The second model, for a certificate about two.", section=Section.MODEL
        ),
    ] = None
    other_output: relations.OtherOutput = ()
    eps: Annotated[float | None, shared.EPS] = None
    k: shared.K = None
    delta: Annotated[float | None, shared.DELTA] = None
    decision: shared.Decision = None
    specification: Annotated[
        str | os.PathLike[str] | None,
        Option("FILE.vnnlib", "The specification, for a certificate of `verify spec`.", file=File.READ),
    ] = None
    tolerance: Annotated[float | None, relations.TOLERANCE] = None
    protected: Annotated[relations.Columns | None, relations.PROTECTED] = None
    linked: Annotated[relations.Columns | None, relations.LINKED] = None
    increasing: Annotated[relations.Columns | None, relations.INCREASING] = None
    decreasing: Annotated[relations.Columns | None, relations.DECREASING] = None
    rows: shared.Rows = None
    inputs: shared.Inputs = None
    norm: Annotated[shared.Norm | None, shared.NORM] = None
    input_units: shared.InputUnits = None
    output_units: shared.OutputUnits = None
    fixed: Annotated[Sequence[int | str] | None, shared.FIXED] = None
    require: shared.Require = None
    timeout: Annotated[float, shared.TIMEOUT] = 300.0
    seed: Annotated[
        int | None, replace(shared.SEED, help="Repeat an earlier check.", otherwise="a new one each time")
    ] = None

    def check_together(self) -> None:
        if self.arithmetic == "deployed":
            raise InputError(
                "a certificate is about the real function, so it cannot be checked with --arithmetic deployed; "
                "ask the question again with that option"
            )
        if self.other_output and self.other is None:
            raise InputError("--other-output has no effect without --other; add that, or leave it out")
        if self.linked and not (self.protected and self.inputs is not None):
            raise InputError("--linked takes its combinations from --protected and --data; give those too")


@dataclass(frozen=True, eq=False)
class InspectRequest(Request):
    """Show what the verifier sees in a model."""

    command, function = "inspect", "verifier.api.models:inspect"

    model: shared.OneModel
