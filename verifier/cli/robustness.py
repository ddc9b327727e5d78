"""`verify robustness` and `verify global`."""

import shlex
from functools import partial
from typing import Any

from typer import Context

import verifier
from frontends.errors import InputError
from verifier.cli import exports, options, values
from verifier.cli.groups import DataFile, Distance, Effort, Laws, Outputs, Reports, question_words
from verifier.cli.running import Run
from verifier.cli.status import Status, of_verdict
from verifier.report.wording.figures import exact
from verifier.report.wording.verdicts import describe

_CURVE_EPS = (1e-2, 1e-3, 1e-4)  # they set how far the sample for a report goes


def robustness(
    model: options.Model,
    *,
    context: Context,
    eps: options.Eps = None,
    k: options.K = None,
    delta: options.Delta = None,
    property: options.Property = "lipschitz",
    decision: options.Decision = None,
    laws: Laws,
    data: DataFile,
    distance: Distance,
    output_units: options.OutputUnits = None,
    fixed: options.Fixed = None,
    outputs: Outputs,
    arithmetic: options.Arithmetic = "auto",
    confidence: options.Confidence = 0.99,
    require: options.Require = None,
    method: options.Method = "auto",
    effort: Effort,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
    reports: Reports,
    counterexamples: options.Counterexamples = None,
    certificate: options.Certificate = None,
    regions: options.Regions = None,
) -> Status:
    """Decide whether a network is probabilistically robust.

    Draw two inputs that are within D of each other. The property holds if the chance p that their outputs
    are more than K times as far apart is at most E. `verify profile` helps to choose K. With --property
    label, p is the chance that they get different labels, and K is not needed.

    Give at most one of --uniform, --normal, --region, --dist and --data. Without any, every input is taken
    to be uniform on 0,1.
    """
    if k is None and property == "lipschitz":
        asked = [
            "--delta",
            "D" if delta is None else exact(delta),
            *(() if eps is None else ("--eps", exact(eps))),
        ]
        rest = question_words(laws, data, distance, output_units, fixed, outputs, arithmetic)
        raise InputError(
            "missing option '--k', which only --property label can do without; to see which k hold, run "
            f"`{shlex.join(['verify', 'profile', model, *asked, *rest])}`"
        )
    eps, delta = values.required("--eps", eps, "robustness"), values.required("--delta", delta, "robustness")
    run = Run(
        context,
        [model],
        outputs,
        laws,
        data,
        effort,
        reports,
        {"--regions": regions, "--counterexamples": counterexamples, "--certificate": certificate},
        for_decision=property == "label" and decision is None,
    )
    setting: dict[str, Any] = {
        "delta": delta,
        "inputs": run.inputs.distribution,
        "norm": distance.norm,
        "input_units": values.input_units(distance.input_units),
        "output_units": values.output_units(output_units),
        "fixed": run.inputs.fixed(fixed, run.network),
        "arithmetic": arithmetic,
        "confidence": confidence,
    }
    ask = partial(
        verifier.verify,
        run.network,
        eps=eps,
        k=k,
        property=property,
        decision=decision,
        **setting,
        require=require,
        method=method,
        scheduler=scheduler,
        counterexamples=run.wanted(counterexamples),
        certificate=certificate is not None,
        regions=regions is not None,
    )
    contents = exports.OF_VERDICTS | {"--regions": partial(exports.regions_json, size=run.network.input_size)}
    curve = (
        partial(verifier.profile, run.network, eps=_CURVE_EPS, **setting) if property == "lipschitz" else None
    )
    return run.finish(ask, eps, None if json else describe, of_verdict, contents, curve)


def global_robustness(
    model: options.Model,
    *,
    context: Context,
    delta: options.Delta,
    decision: options.Decision = None,
    laws: Laws,
    data: DataFile,
    distance: Distance,
    outputs: Outputs,
    arithmetic: options.Arithmetic = "auto",
    method: options.Method = "auto",
    effort: Effort,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
    reports: Reports,
    counterexamples: options.Counterexamples = None,
    certificate: options.Certificate = None,
) -> Status:
    """Decide whether all close inputs of a region share a label.

    The region is all that the distribution can give, however unlikely: usually --uniform or --region. On a
    box this means one label everywhere, and D only says how close the inputs of a counterexample are. For
    the chance that labels differ, use `verify MODEL --property label`.
    """
    run = Run(
        context,
        [model],
        outputs,
        laws,
        data,
        effort,
        reports,
        {"--counterexamples": counterexamples, "--certificate": certificate},
        for_decision=decision is None,
    )
    if run.inputs.one_hot:
        raise InputError("--categorical needs inputs that stay fixed, which `verify local` has; use that")
    ask = partial(
        verifier.verify_global,
        run.network,
        delta=values.required("--delta", delta, "global"),
        decision=decision,
        arithmetic=arithmetic,
        inputs=run.inputs.distribution,
        norm=distance.norm,
        input_units=values.input_units(distance.input_units),
        method=method,
        scheduler=scheduler,
        counterexamples=run.wanted(counterexamples),
        certificate=certificate is not None,
    )
    return run.finish(ask, 0, None if json else describe, of_verdict, exports.OF_VERDICTS)
