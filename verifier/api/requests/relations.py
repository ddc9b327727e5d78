"""The requests of the commands `verify equivalence`, `fairness` and `monotone`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any, Literal

from frontends.errors import InputError
from verifier.api.requests import checks, shared
from verifier.api.requests.options import File, MissingOptionError, Option, Section
from verifier.api.requests.shared import EPS, Distance, Statistics, Verification
from verifier.api.requests.sources import DataFile

Columns = Sequence[int | str] | int | str


def columns(help: str) -> Option:
    return Option("COLUMNS", help, repeats=True, check=checks.columns)


OTHER = Option(
    "OTHER",
    "The ONNX file to compare with.",
    Section.ARGUMENTS,
    file=File.READ,
    python_help="The model to compare with: a Network, or anything that `load` reads.",
)
OtherOutput = Annotated[
    Sequence[str] | str,
    Option(
        "NAME[:INDICES]",
        "An output of OTHER to use.",
        Section.MODEL,
        repeats=True,
        check=checks.columns,
        otherwise="as for MODEL",
    ),
]
TOLERANCE = Option(
    "T", "An input violates if the two models' outputs are more than T apart.", check=checks.slope
)
PROTECTED = columns("The inputs that must not change the decision, such as sex,3,5-7 (from 0).")
LINKED = columns(
    "Columns of the data that may have to change with a protected one, as relationship does with sex."
)
INCREASING = columns("The inputs with which the output must never fall, such as income,3 (from 0).")
DECREASING = columns("The inputs with which the output must never rise.")


@dataclass(frozen=True, eq=False, kw_only=True)
class RateRequest(Verification, Statistics, Distance):
    """A request about the share of single inputs that violate a property."""

    eps: Annotated[float, replace(EPS, help="The largest acceptable share of inputs that violate.")] = 0.0
    delta: Annotated[
        float | None,
        replace(
            shared.DELTA,
            help="Draw the inputs within D of the rows of --data.",
            otherwise="the rows themselves",
        ),
    ] = None
    inputs: shared.Inputs = None
    fixed: Annotated[
        Sequence[int | str],
        replace(shared.FIXED, help="Inputs that --delta does not move, such as sex,3,5-7 (from 0)."),
    ] = ()
    require: shared.Require = None
    width: Annotated[
        float | None,
        Option(
            "W",
            "After the verdict, go on until the bounds on p are at most W apart.",
            Section.EVIDENCE,
            check=checks.positive,
        ),
    ] = None

    def check_together(self) -> None:
        super().check_together()
        if self.arithmetic == "deployed":
            raise InputError(
                f"`{self.command}` cannot be asked with --arithmetic deployed; use auto, which also runs the file"
            )
        if self.method == "paper":
            raise InputError("method paper is for the property lipschitz; use the default method")
        if self.width is not None and self.eps == 0:
            raise InputError(
                "--width is for the bounds on a share, and at eps = 0 none is measured; give an eps"
            )
        options = self.inputs if isinstance(self.inputs, DataFile) else DataFile()
        of_noise = {"input-units": self.input_units, "fixed": self.fixed or None, "bounds": options.bounds}
        for name, value in of_noise.items():
            if self.delta is None and value is not None:
                raise InputError(
                    f"--{name} has no effect without --delta, as inputs are taken as they are; leave it out"
                )


@dataclass(frozen=True, eq=False)
class EquivalenceRequest(RateRequest):
    """Decide whether two models agree on the same input.

    An input violates if the outputs are more than T apart or, with --property label, give different labels. The
    property holds if no input does or, with --eps, at most that share. Use it after quantizing, pruning, distilling or
    converting a model.

    Give at most one of --uniform, --normal, --region, --dist and --data. The inputs of --data are its rows, or with
    --delta their surroundings.
    """

    command, function = "equivalence", "verifier.api.equivalence:verify_equivalence"

    network: shared.OneModel
    other: Annotated[Any, OTHER]
    _: KW_ONLY
    tolerance: Annotated[float | None, TOLERANCE] = None
    property: Annotated[
        Literal["outputs", "label"], Option("", "What must agree: outputs within T, or the label.")
    ] = "outputs"
    decision: shared.Decision = None
    other_output: OtherOutput = ()
    output_units: shared.OutputUnits = None

    def check_together(self) -> None:
        super().check_together()
        if self.property == "label" and (self.tolerance is not None or self.output_units is not None):
            raise InputError("a tolerance and output units have no effect on labels; leave them out")
        if self.property != "label" and self.decision is not None:
            raise InputError(
                "a decision has no effect unless the property is label; add that, or leave it out"
            )
        if self.property != "label" and self.tolerance is None:
            raise MissingOptionError(
                "tolerance", "no tolerance was given, which only the property 'label' can do without"
            )

    def uses_own_decision(self) -> bool:
        return self.property == "label" and self.decision is None


@dataclass(frozen=True, eq=False)
class FairnessRequest(RateRequest):
    """Decide whether protected inputs can change a decision.

    An input violates if some other value of the protected columns gives it another label. The property holds if no
    input does or, with --eps, at most that share. The result also gives the share for each protected column, and how
    often each group gets the favourable label.

    Give at most one of --uniform, --normal, --region, --dist and --data. The inputs of --data are its rows, or with
    --delta their surroundings.
    """

    command, function = "fairness", "verifier.api.fairness:verify_fairness"

    network: shared.OneModel
    _: KW_ONLY
    protected: Annotated[Columns, PROTECTED]
    linked: Annotated[Columns, LINKED] = ()
    favourable: Annotated[
        str | int | None,
        Option("LABEL", "The label that people want, by name or number.", otherwise="1, of two labels"),
    ] = None
    decision: shared.Decision = None

    def check_together(self) -> None:
        super().check_together()
        if not self.protected:
            raise MissingOptionError("protected", "no column is protected; name one, such as --protected sex")

    def uses_own_decision(self) -> bool:
        return self.decision is None


@dataclass(frozen=True, eq=False)
class MonotoneRequest(RateRequest):
    """Decide whether the output is monotone in some inputs.

    An input violates if raising just one of the named columns moves an output the wrong way. The property holds if no
    input does or, with --eps, at most that share. Of two probabilities, the second is the output.

    Give at most one of --uniform, --normal, --region, --dist and --data. The inputs of --data are its rows, or with
    --delta their surroundings.
    """

    command, function = "monotone", "verifier.api.monotone:verify_monotone"

    network: shared.OneModel
    _: KW_ONLY
    increasing: Annotated[Columns, INCREASING] = ()
    decreasing: Annotated[Columns, DECREASING] = ()

    def check_together(self) -> None:
        super().check_together()
        if not (self.increasing or self.decreasing):
            raise MissingOptionError(
                "increasing", "no input was named; give --increasing, --decreasing or both"
            )
