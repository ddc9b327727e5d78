"""`verify local`."""

from functools import partial

from typer import Context

import verifier
from frontends.errors import InputError
from verifier.cli import exports, options, values
from verifier.cli.groups import DataFile, Distance, Effort, Laws, Outputs, Reports
from verifier.cli.running import Run
from verifier.cli.status import Status, of_verdict
from verifier.report.wording.rows import describe_rows


def local(
    model: options.Model,
    *,
    context: Context,
    delta: options.Delta,
    eps: options.Eps = 0,
    decision: options.Decision = None,
    rows: options.Rows = None,
    largest_radius: options.LargestRadius = False,
    data: DataFile,
    distance: Distance,
    fixed: options.Fixed = None,
    outputs: Outputs,
    arithmetic: options.Arithmetic = "auto",
    confidence: options.Confidence = 0.99,
    require: options.Require = None,
    method: options.Method = "auto",
    effort: Effort,
    json: options.Json = False,
    reports: Reports,
    counterexamples: options.Counterexamples = None,
    certificate: options.Certificate = None,
) -> Status:
    """Decide whether each row of --data keeps its label on its whole ball.

    The label is the model's own at the row, and the ball holds the inputs within D of it, cut to --bounds.
    With --eps, a row holds if at most that share of its ball gets another label. The time limit is for each
    row.
    """
    if not data.data:
        raise InputError("missing option '--data'; see `verify local --help`")
    run = Run(
        context,
        [model],
        outputs,
        Laws(),
        data,
        effort,
        reports,
        {"--counterexamples": counterexamples, "--certificate": certificate},
        for_decision=decision is None,
        searches=rows,
    )
    assert run.inputs.distribution is not None
    count = run.inputs.distribution._record()["rows"]
    run.searches = min(count, rows or count)
    ask = partial(
        verifier.verify_local,
        run.network,
        run.inputs.distribution,
        delta=values.required("--delta", delta, "local"),
        eps=eps or 0,
        decision=decision,
        arithmetic=arithmetic,
        rows=rows,
        largest_radius=largest_radius,
        norm=distance.norm,
        input_units=values.input_units(distance.input_units),
        fixed=run.inputs.fixed(fixed, run.network),
        confidence=confidence,
        require=require,
        method=method,
        counterexamples=exports.wanted(counterexamples),
        certificate=certificate is not None,
    )
    return run.finish(ask, eps or 0, None if json else describe_rows, of_verdict, exports.OF_VERDICTS)
