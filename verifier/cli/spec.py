"""`verify spec`."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import partial

from typer import Context

import verifier
from frontends.errors import InputError
from frontends.stopping import StoppedError, polling
from verifier.cli import exports, options
from verifier.cli.groups import DataFile, Effort, Laws, Outputs, Reports
from verifier.cli.running import Run
from verifier.cli.status import Status, of_verdict
from verifier.report.wording.verdicts import describe


def spec(
    model: options.Model,
    specification: options.Specification,
    *,
    context: Context,
    eps: options.Eps = 0,
    laws: Laws,
    data: DataFile,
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
    result_file: options.ResultFile = None,
) -> Status:
    """Decide whether the unsafe set of a VNN-LIB file is empty, or unlikely.

    An input is unsafe if it and its outputs meet every assertion of the file. With --eps the property holds
    if the chance of that is at most E: for an input that is uniform on the file's region, or that follows a
    distribution given here. With --require proof, that chance is bounded without sampling.
    """
    if result_file is not None and eps:
        raise InputError(
            "--result-file says whether any input is unsafe, and --eps allows some; keep one of them"
        )
    if data.bounds is not None:
        raise InputError(
            "--bounds cuts the balls around rows, and here the rows are taken as they are; leave it out"
        )
    writes = {
        "--counterexamples": counterexamples,
        "--certificate": certificate,
        "--result-file": result_file,
    }
    run = Run(context, [model], outputs, laws, data, effort, reports, writes, [specification])
    if reports.report is not None and run.inputs.distribution is None:
        with suppress(StoppedError), polling(run.clock.check):
            run.extras = replace(run.extras, box=_box(specification, run.network.input_size))
    ask = partial(
        verifier.verify_spec,
        run.network,
        specification,
        eps=eps or 0,
        inputs=run.inputs.distribution,
        arithmetic=arithmetic,
        confidence=confidence,
        require=require,
        method=method,
        scheduler=scheduler,
        counterexamples=run.wanted(counterexamples),
        certificate=certificate is not None,
    )
    contents = {"--result-file": exports.competition_result, **exports.OF_VERDICTS}
    return run.finish(ask, eps or 0, None if json else describe, of_verdict, contents)


def _box(path: str, size: int) -> tuple[list[float], list[float]] | None:
    """For the axes of a map, if the region is one box. A pipe must be left for the search to read."""
    from frontends.vnnlib import input_box, read_vnnlib

    with suppress(InputError):
        return input_box(read_vnnlib(path), size) if os.path.isfile(path) else None
    return None
