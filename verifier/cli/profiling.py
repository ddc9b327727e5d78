"""`verify profile`."""

from functools import partial
from typing import Any

from typer import Context

import verifier
from verifier.cli import options, values
from verifier.cli.groups import DataFile, Distance, Effort, Laws, Outputs, Reports, question_words
from verifier.cli.running import Run
from verifier.cli.status import Status
from verifier.report.wording.curves import describe_curves
from verifier.results import Profile


def profile(
    models: options.Models,
    *,
    context: Context,
    delta: options.EachDelta,
    eps: options.EachEps = None,
    laws: Laws,
    data: DataFile,
    distance: Distance,
    output_units: options.OutputUnits = None,
    fixed: options.Fixed = None,
    outputs: Outputs,
    arithmetic: options.Arithmetic = "auto",
    confidence: options.Confidence = 0.99,
    effort: Effort,
    json: options.Json = False,
    reports: Reports,
) -> Status:
    """Find which k holds at which eps.

    Shows the chance p that a close pair violates against k, the smallest k that holds at each E, a proved
    bound on the slope, and the command to run next. Several models or values of D are compared. The time
    limit is for each model and D, and a longer one buys a longer sample.
    """
    levels: dict[str, Any] = {"eps": values.numbers("--eps", ",".join(eps), "E,E,...")} if eps else {}
    deltas = values.numbers("--delta", ",".join(delta), "D,D,...")
    run = Run(context, models, outputs, laws, data, effort, reports, {}, searches=len(models) * len(deltas))
    ask = partial(
        verifier.profile,
        run.networks,
        delta=deltas,
        inputs=run.inputs.distribution,
        norm=distance.norm,
        input_units=values.input_units(distance.input_units),
        output_units=values.output_units(output_units),
        fixed=run.inputs.fixed(fixed, run.network),
        arithmetic=arithmetic,
        confidence=confidence,
        **levels,
    )
    # The seed stays only where it chose the distribution, by a fit.
    again = Effort(timeout=max(effort.timeout, Effort.timeout), seed=effort.seed if laws.fit else 0)
    words = question_words(laws, data, distance, output_units, fixed, outputs, arithmetic) + again.words()
    words += [] if confidence == 0.99 else ["--confidence", str(confidence)]
    return run.finish(
        ask, 0, None if json else partial(describe_curves, paths=models, words=words), _status, {}
    )


def _status(found: Profile) -> Status:
    return Status.OK if found else Status.UNDECIDED
