"""The command `verify batch`, which answers many questions."""

import inspect
from dataclasses import replace
from typing import Annotated, Any

from typer import Argument

import verifier
from frontends.errors import InputError
from verifier.batch.columns import AXES, COLUMNS
from verifier.batch_results import JobStatus
from verifier.cli import options
from verifier.cli.batch_wording import describe_batch, live_rows
from verifier.cli.live import cancel_on_interrupt
from verifier.cli.status import Status
from verifier.cli.streams import show

_STATUSES: dict[JobStatus, Status] = {
    "pending": Status.INTERRUPTED,
    "refused": Status.BAD_INPUT,
    "error": Status.FAILURE,
    "violated": Status.VIOLATED,
    "unknown": Status.UNDECIDED,
}
"""The exit status for each job status. The batch exits with the first in this order that any job has."""

Files = Annotated[
    list[str],
    Argument(
        metavar="JOBS.csv", help="A table of questions, or .onnx and .vnnlib files for a grid, or both."
    ),
]
Out = Annotated[str | None, options.flag("--out", "FILE.csv|FILE.jsonl", "Write the rows as they finish.")]
Journal = Annotated[
    str | None,
    options.flag("--journal", "FILE", "Keep the answers here, for a rerun.  [default: JOBS.journal]"),
]
JobsAtOnce = Annotated[
    int | None, options.flag("--workers", "N", "Jobs to run at once.  [default: all cores]")
]
Scheduler = Annotated[
    str | None, options.flag("--scheduler", "ADDRESS", "Run the jobs on the workers of this Dask scheduler.")
]


def batch(
    files: Files,
    *,
    out: Out = None,
    json: options.Json = False,
    report: options.Report = None,
    junit: options.Junit = None,
    journal: Journal = None,
    workers: JobsAtOnce = None,
    scheduler: Scheduler = None,
    **defaults: Any,
) -> Status:
    """Answer many questions, here or on a cluster.

    \b
      verify batch jobs.csv --timeout 30 --out results.csv
      verify batch a.onnx b.onnx --uniform 0,1 --delta 0.01 --k 2,4,8 --eps 1e-6

    Each row of the jobs file is one verification job. Its columns are `model`, `specification`, `name` and the options
    of `verify robustness`, `local`, `global`, `spec`, `equivalence`, `fairness` and `monotone`. VNN-COMP's
    instances.csv is read too. The options from --command on are defaults for the rows. Several models, specifications
    or values of --other, --delta, --k, --tolerance and --eps give a job for each combination. In the path of a job's
    output file, {number} and {name} are replaced by the job's number and name. --encoding also applies to the jobs
    file.

    Each job has its own process, time limit and memory limit. Answers are saved as they come, and running the batch
    again does only what is missing or changed.
    """
    from verifier.batch.sheet import kind_of

    for kind in ("model", "specification"):
        defaults[kind] = [path for path in files if kind_of(path) == kind]
    tables = [path for path in files if kind_of(path) is None]
    if len(tables) > 1:
        raise InputError(
            f"{tables[0]} and {tables[1]} would both be the jobs file; give one, and end a model's name with .onnx"
        )
    source = tables[0] if tables else None
    keywords = {**defaults, "out": out, "report": report, "junit": junit, "journal": journal}
    keywords |= {"workers": workers, "scheduler": scheduler}
    with cancel_on_interrupt() as cancel:
        with live_rows() as progress:
            answer = verifier.verify_batch(source, progress=progress, cancel=cancel, **keywords)
        show(*([answer.to_json()] if json else describe_batch(answer)))
    counts = answer.counts
    return next((status for name, status in _STATUSES.items() if counts[name]), Status.OK)


def _with_every_setting(signature: inspect.Signature) -> inspect.Signature:
    """Return the signature with `**defaults` replaced by a flag for each column of a jobs file."""
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    added = []
    for name, option in COLUMNS.items():
        if name in AXES:  # several values make a grid
            metavar = option.metavar if option.file else f"{option.metavar},..."
            option = replace(option, metavar=metavar, repeats=True)
        if name not in signature.parameters and not option.is_argument:
            added.append(options.parameter(replace(option, default=None)))
    return signature.replace(parameters=[*own, *added])


vars(batch)["__signature__"] = _with_every_setting(inspect.signature(batch))
