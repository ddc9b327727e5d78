"""The requests of `verify coverage` and `verify generate`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

from frontends.errors import InputError
from verifier.api.requests import checks, parsing, shared
from verifier.api.requests.base import Request
from verifier.api.requests.options import File, Keyword, Option, Section
from verifier.api.requests.shared import Effort, Numbers, written
from verifier.api.requests.sources import ExampleOptions

Saved = str | os.PathLike[str] | bytes
Threshold = float | Literal["mean"]

_defining = partial(Option, section=Section.MODEL)  # an option that defines the coverage criteria
_SCALED = _defining(
    "",
    "Compare values with the threshold as they are.",
    name="unscaled",
    parse=lambda flag, text: not parsing.switch(flag, text),
    python_help="Whether a layer's values are scaled to [0, 1] before they are compared with the threshold.",
)
_PER_POSITION = _defining("", "Take each entry of a channel for a neuron.")
_THRESHOLD = _defining(
    "T|mean", "A neuron is on above T, or above its own mean.", parse=parsing.threshold, otherwise="0"
)
_WITNESSES = written(
    "FILE.npy", "Write inputs that --prove found to show missing combinations.", name="witnesses"
)
_OUT = Option(
    "DIR", "The folder for the inputs, their manifest and a gallery.", file=File.WRITTEN, name="out"
)


@dataclass(frozen=True, eq=False, kw_only=True)
class NeuronRequest(Effort, Request):
    rows: shared.Rows = None
    data_scale: Annotated[float, Keyword("The model gets the data times this.")] = 1
    bounds: Annotated[
        tuple[Any, Any] | None,
        Keyword(
            "(low, high) for the scaled inputs. The default is the bounds of Data, or the range of the data."
        ),
    ] = None
    encoding: shared.Encoding = None
    reference: Annotated[
        Any,
        Option("FILE", "Training data, for each neuron's mean and range.", Section.INPUTS, file=File.READ),
    ] = None


@dataclass(frozen=True, eq=False)
class CoverageRequest(NeuronRequest):
    """Measure how much of a network the inputs of --data exercise.

    A triplet is two neurons of one layer and one of the next. Its coverage is the share of its three pairs that
    were seen in all four on/off combinations, and the score is the mean over all triplets. With --min, the exit
    status is 1 if a score is too low.
    """

    command, function = "coverage", "verifier.api.coverage:measure_coverage"
    extra_files = (shared.REPORT, shared.JUNIT, _WITNESSES)

    network: shared.OneModel
    data: Annotated[
        Any,
        Keyword(
            "An array, an iterator of arrays, a path or Data. With `merge` it is optional.", ExampleOptions
        ),
    ] = None
    _: KW_ONLY
    scaled: Annotated[bool | None, _SCALED] = None
    per_position: Annotated[bool | None, _PER_POSITION] = None
    threshold: Annotated[Threshold | None, _THRESHOLD] = None
    sections: Annotated[
        int | None, _defining("K", "The sections of each neuron's range, for kmnc.", otherwise="1000")
    ] = None
    top_k: Annotated[
        int | None, _defining("K", "The leading neurons of a layer, for tknc and tknp.", otherwise="2")
    ] = None
    prove: Annotated[
        bool,
        Option("", "Find out which missing combinations are unreachable on the range.", Section.EVIDENCE),
    ] = False
    min: Annotated[
        float | Mapping[str, float] | None,
        Option(
            "[METRIC=]X",
            "Fail if coverage, or this metric, is below X. Repeatable.",
            Section.EVIDENCE,
            repeats=True,
            parse=parsing.minimums,
            python_help="The least `coverage` that passes, or the least of several scores by name.",
        ),
    ] = None
    timeout: Annotated[
        float, replace(shared.TIMEOUT, help="Seconds after which the proof gives what it has.")
    ] = 60.0
    merge: Annotated[
        Saved | Sequence[Saved],
        Option(
            "FILE",
            "Add a saved state. Repeatable, and then --data is optional.",
            Section.FILES,
            file=File.READ,
            repeats=True,
            python_help="States to add to: paths, or `Coverage.state`.",
        ),
    ] = ()
    state: Annotated[
        bool,
        written(
            "FILE", "Write the state, for a later --merge.", name="save", python_help="Also return the state."
        ),
    ] = False
    subset: Annotated[
        bool,
        written(
            "FILE.npy",
            "Write few rows that have the same coverage as all.",
            python_help="Also choose few rows that have the same coverage as all.",
        ),
    ] = False

    def check_files(self, writes: Mapping[str, str]) -> None:
        if "witnesses" in writes and not self.prove:
            raise InputError("--witnesses has no effect without --prove; add that, or leave it out")
        if not (path := writes.get("subset", ".npy")).lower().endswith(".npy"):
            raise InputError(
                f"--subset {path} would be a NumPy array; end its name with .npy (--json lists the rows)"
            )


@dataclass(frozen=True, eq=False)
class GenerationRequest(NeuronRequest):
    """Generate test inputs that make the models fail and raise triplet coverage.

    Each row of --data is a seed, and is perturbed into one new input. Several models fail if they disagree. One model
    fails if its answer differs from its answer on the seed, or from the given label. Failures leave the exit status 0.
    """

    command, function = "generate", "verifier.api.generation:generate_tests"
    extra_files = (replace(_OUT, default=MISSING),)  # it is required

    networks: shared.Models
    data: Annotated[
        Any,
        Keyword(
            "The seeds, as an array, a path or Data. The result has their type, shape and units.",
            ExampleOptions,
        ),
    ]
    _: KW_ONLY
    constraint: Annotated[
        Literal["noise", "brightness", "contrast", "occlusion", "ranges"],
        Option("", "How a seed may be changed."),
    ] = "noise"
    max_change: Annotated[
        Numbers | None,
        Option(
            "B",
            "For any one input, after scaling: 0.25, 8/255, A,B,... or 10% (the default for noise).",
            parse=parsing.max_change,
            python_help="For any one input, after scaling: a number, one for each input, or a share of each input's "
            'range such as "10%". That is the default for noise, and the other constraints have no limit.',
        ),
    ] = None
    patch: Annotated[
        tuple[int, int] | None,
        Option(
            "H,W", "The height and width of an occlusion.", parse=parsing.patch, otherwise="30% of each side"
        ),
    ] = None
    fixed: Annotated[
        Sequence[int | str],
        replace(
            shared.FIXED,
            help="Inputs that stay as they are, such as sex,3,5-7 (from 0).",
            python_help="The inputs that stay as they are, by index or name.",
        ),
    ] = ()
    oracle: Annotated[
        Literal["models", "labels", "self"] | None,
        Option("", "What an answer is held against. Else it follows from the options."),
    ] = None
    labels: Annotated[
        Any, Option("FILE", "The right answer for each row, as an array or a table.", file=File.READ)
    ] = None
    classes: Annotated[
        Sequence[Any] | None,
        Option("A,B,...", "The labels, in the order of the model's classes.", parse=parsing.words),
    ] = None
    decision: shared.Decision = None
    tolerance: Annotated[
        float | None,
        Option(
            "T", "For quantities: answers differ if an output does by more than T.", check=checks.positive
        ),
    ] = None
    guidance: Annotated[
        Literal["all", "triplet", "none"],
        Option("", "Aim at all missing combinations, at one triplet a seed, or at none."),
    ] = "all"
    steps: Annotated[int, Option("N", "Gradient steps for each seed.", check=checks.steps)] = 20
    scaled: Annotated[bool, _SCALED] = True
    per_position: Annotated[bool, _PER_POSITION] = False
    threshold: Annotated[Threshold, _THRESHOLD] = 0.0

    def check_together(self) -> None:
        if self.tolerance is not None and (self.decision is not None or self.classes is not None):
            raise InputError("--tolerance compares outputs as numbers; leave out --decision and --classes")

    def uses_own_decision(self) -> bool:
        return self.decision is None and self.tolerance is None
