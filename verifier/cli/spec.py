"""`verify spec`."""

from functools import partial

import verifier
from frontends.errors import InputError
from verifier.cli import exports, options
from verifier.cli.groups import DataFile, Effort, Laws, Outputs
from verifier.cli.running import Run
from verifier.cli.status import Status, of_verdict
from verifier.report.wording.verdicts import describe


def spec(
    model: options.Model,
    specification: options.Specification,
    *,
    eps: options.Eps = 0,
    laws: Laws,
    data: DataFile,
    outputs: Outputs,
    confidence: options.Confidence = 0.99,
    require: options.Require = None,
    method: options.Method = "auto",
    effort: Effort,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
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
    run = Run([model], outputs, laws, data, effort, writes, [specification])
    ask = partial(
        verifier.verify_spec,
        run.network,
        specification,
        eps=eps or 0,
        inputs=run.inputs.distribution,
        confidence=confidence,
        require=require,
        method=method,
        scheduler=scheduler,
        counterexamples=exports.wanted(counterexamples),
        certificate=certificate is not None,
    )
    contents = {"--result-file": exports.competition_result, **exports.OF_VERDICTS}
    return run.finish(ask, eps or 0, None if json else describe, of_verdict, contents)
