"""The requests of the commands `verify robustness`, `global`, `local`, `spec` and `profile`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from fractions import Fraction
from math import inf
from typing import Annotated, Any, Literal

from frontends.data.source import Source
from frontends.errors import InputError
from verifier.api.requests import checks, parsing, shared
from verifier.api.requests.options import File, Keyword, MissingOptionError, Option, Section
from verifier.api.requests.relations import OTHER, OtherOutput
from verifier.api.requests.shared import DELTA, EPS, Distance, Search, Statistics, Verification, written
from verifier.api.requests.sources import DataFile, ModelFiles, RowOptions

_SPECIFICATION = Option(
    "FILE.vnnlib", "A VNN-LIB file, which says what is unsafe.", Section.ARGUMENTS, file=File.READ
)
_SECOND_MODEL = replace(
    OTHER,
    help="The ONNX file of the second network, if the VNN-LIB file declares two.",
    section=Section.MODEL,
    once=True,
    python_help="The second network, if the file declares two: a Network, or anything that `load` reads.",
)
_CURVE_EPS = (1e-2, 1e-3, 1e-4)  # these determine how many pairs are sampled for a report's curve

_Property = Annotated[
    Literal["lipschitz", "label"], Option("", "What a close pair must keep: outputs within K, or one label.")
]


def _check_specification(name: str, value: Any) -> Any:
    return value if isinstance(value, Source) else checks.vnnlib_path(name, value)


def _check_property(request: "RobustnessRequest | ProfileRequest") -> None:
    """Refuse the options that have no effect on the request's property."""
    if request.property == "label" and request.output_units is not None:
        raise InputError("output units have no effect on labels; leave them out")
    if request.property != "label" and request.decision is not None:
        raise InputError("a decision has no effect unless the property is label; add that, or leave it out")


@dataclass(frozen=True, eq=False)
class RobustnessRequest(Verification, Statistics, Distance):
    """Decide whether a network is probabilistically robust.

    Draw two inputs that are within D of each other. The property holds if the chance p that their outputs
    are more than K times as far apart is at most E. `verify profile` helps to choose K. With --property
    label, p is the chance that they get different labels, and K is not needed.

    Give at most one of --uniform, --normal, --region, --dist and --data. Without any, every input is taken
    to be uniform on 0,1.
    """

    command, function = "robustness", "verifier.api.robustness:verify"

    network: shared.OneModel
    _: KW_ONLY
    eps: Annotated[float, EPS]
    k: shared.K = None
    delta: Annotated[float, DELTA]
    property: _Property = "lipschitz"
    decision: shared.Decision = None
    inputs: shared.Inputs = None
    output_units: shared.OutputUnits = None
    fixed: shared.Fixed = ()
    require: shared.Require = None
    scheduler: shared.Scheduler = None
    regions: Annotated[
        bool,
        written(
            "FILE",
            "Write the polyhedra that may violate, as JSON.",
            python_help="Also return polyhedra that hold every violating pair.",
        ),
    ] = False

    def check_together(self) -> None:
        super().check_together()
        _check_property(self)
        if self.property != "label" and self.k is None:
            raise MissingOptionError(
                "k", "no k was given; `profile` finds the k that hold, and the property 'label' needs none"
            )

    def uses_own_decision(self) -> bool:
        return self.property == "label" and self.decision is None

    def curve(self) -> "ProfileRequest | None":
        if self.property == "label" or self.arithmetic == "deployed":
            return None
        return ProfileRequest(self.network, **self.values_for(ProfileRequest, eps=_CURVE_EPS))


@dataclass(frozen=True, eq=False)
class GlobalRequest(Verification, Distance):
    """Decide whether all close inputs of a region share a label.

    The region is the whole support of the input distribution, usually given by --uniform or --region. If it is a box,
    the property means one label everywhere, and D only limits the distance between a counterexample's two inputs. For
    the chance that labels differ, use `verify MODEL --property label`.
    """

    command, function = "global", "verifier.api.robustness:verify_global"

    network: shared.OneModel
    _: KW_ONLY
    delta: Annotated[float, DELTA]
    decision: shared.Decision = None
    inputs: shared.Inputs = None
    scheduler: shared.Scheduler = None

    def uses_own_decision(self) -> bool:
        return self.decision is None


@dataclass(frozen=True, eq=False)
class LocalRequest(Verification, Statistics, Distance):
    """Decide whether a network is locally robust at each row of --data.

    A row holds if every input within D of it, and within --bounds, gets the label that the model gives the row.
    With --eps, up to that share of those inputs may get another label. The time limit is for each row.
    """

    command, function = "local", "verifier.api.local:verify_local"
    has_map = False

    network: shared.OneModel
    data: Annotated[
        Any, Keyword("Rows, the path of a file of them, or Data, whose bounds cut the balls.", RowOptions)
    ]
    _: KW_ONLY
    delta: Annotated[float, DELTA]
    eps: Annotated[float, EPS] = 0.0
    decision: shared.Decision = None
    rows: shared.Rows = None
    largest_radius: Annotated[
        bool, Option("", "Also search for each row's largest radius, in the worst case and at E.")
    ] = False
    data_scale: Annotated[
        float | Fraction | None, Keyword("Multiplies the rows, as the `scale` of Data does.")
    ] = None
    encoding: shared.Encoding = None
    fixed: shared.Fixed = ()
    require: shared.Require = None

    def uses_own_decision(self) -> bool:
        return self.decision is None

    def searches(self) -> float:
        """Return the number of rows, as each has its own search. Before the data is read, return an upper bound."""
        count = inf if isinstance(self.data, DataFile) else self.data._record()["rows"]
        return min(count, self.rows or inf)


@dataclass(frozen=True, eq=False)
class SpecRequest(Verification, Statistics):
    """Decide whether a network meets a VNN-LIB specification.

    An input is unsafe if it and its outputs meet every assertion of the file, and the property holds if no input is
    unsafe. With --eps, it holds if the chance of an unsafe input is at most E. Inputs are uniform on the file's region
    unless you give a distribution. With --require proof, the chance is bounded without sampling.

    If the file declares two networks, MODEL is the first. The second is --other, unless it is `equal-to` the first.
    """

    command, function = "spec", "verifier.api.spec:verify_spec"
    extra_files = (
        *Verification.extra_files,
        written("FILE", "Write the verdict as VNN-COMP wants it.", name="result_file"),
    )

    network: shared.OneModel
    specification: Annotated[
        str | os.PathLike[str] | Source, replace(_SPECIFICATION, check=_check_specification)
    ]
    _: KW_ONLY
    other: Annotated[Any, _SECOND_MODEL] = None
    other_output: OtherOutput = ()
    eps: Annotated[float, EPS] = 0.0
    inputs: shared.Inputs = None
    require: shared.Require = None
    scheduler: shared.Scheduler = None

    def check_together(self) -> None:
        super().check_together()
        if isinstance(self.inputs, DataFile) and self.inputs.bounds is not None:
            raise InputError(
                "--bounds cuts the balls around rows, and here the rows are taken as they are; leave it out"
            )
        if self.other_output and self.other is None:
            raise InputError("--other-output has no effect without --other; add that, or leave it out")
        if self.eps == 0 and self.inputs is not None:
            raise InputError(
                "a distribution has no effect at eps = 0, where no input may be unsafe; give an eps"
            )

    def check_files(self, writes: Mapping[str, str]) -> None:
        if "result_file" in writes and self.eps:
            raise InputError(
                "--result-file says whether any input is unsafe, and --eps allows some; keep one of them"
            )


def _several(option: Option, **changes: Any) -> Option:
    """Return a copy of the option that takes a list of values."""
    assert option.check is not None
    changes |= {"parse": parsing.number_lists, "check": checks.each(option.check), "repeats": True}
    return replace(option, metavar=f"{option.metavar},...", **changes)


@dataclass(frozen=True, eq=False)
class ProfileRequest(Search, Statistics, Distance):
    """Find the smallest slope limit k, or the largest noise that keeps labels, at each eps.

    p is the chance that two close inputs give outputs more than k times as far apart. The command shows p for a range
    of k, the smallest k with p at most each E, a proved bound on the slope, and the command to run next. Several models
    or values of D can be compared. The time limit is for each model and D, and more time gives more samples.

    With --property label, p is the chance that the two get different labels. The command then finds the largest D with
    p at most each E, and --delta only says where to start.
    """

    command, function = "profile", "verifier.api.profiling:profile"

    networks: shared.Models
    _: KW_ONLY
    delta: Annotated[
        float | Sequence[float] | None,
        _several(
            DELTA,
            help=f"{DELTA.help} Required, except with --property label.",
            python_help="How far apart close inputs may be. One, or several. For labels, an optional starting point.",
        ),
    ] = None
    eps: Annotated[
        float | Sequence[float],
        _several(EPS, help="Find the smallest k, or the largest D, for each.", otherwise="1e-2,1e-4,1e-6"),
    ] = (1e-2, 1e-4, 1e-6)
    property: _Property = "lipschitz"
    decision: shared.Decision = None
    inputs: shared.Inputs = None
    output_units: shared.OutputUnits = None
    fixed: shared.Fixed = ()

    def check_together(self) -> None:
        _check_property(self)
        if self.arithmetic == "deployed":
            raise InputError(
                "a profile cannot be made with --arithmetic deployed; make it without, and then verify the k or "
                "delta that it finds with --arithmetic deployed"
            )
        if self.property != "label" and self.delta is None:
            raise MissingOptionError(
                "delta", "no delta was given, which only the property 'label' can do without"
            )
        if self.property == "label" and len(set(checks.several("delta", self.delta))) > 1:
            raise InputError("for labels, delta is only where the search starts; give one, or leave it out")

    def uses_own_decision(self) -> bool:
        return self.property == "label" and self.decision is None

    def searches(self) -> float:
        models = self.networks.models if isinstance(self.networks, ModelFiles) else self.networks
        return len(checks.several("networks", models)) * len(checks.several("delta", self.delta))
