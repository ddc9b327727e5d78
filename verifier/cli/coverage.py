"""`verify coverage`."""

import time
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING

from typer import Context

import verifier
from frontends.errors import InputError
from verifier import report
from verifier.cli import options, values
from verifier.cli.exports import npy_file
from verifier.cli.files import check_targets, delivering
from verifier.cli.groups import DataFile, Neurons, Outputs, Reports, command_words
from verifier.cli.live import cancel_on_interrupt, live_bounds
from verifier.cli.status import Status
from verifier.cli.streams import show
from verifier.engine.clock import charging
from verifier.report.wording.coverage import describe_coverage

if TYPE_CHECKING:
    from frontends.data.dataset import Examples


def coverage(
    model: options.Model,
    *,
    context: Context,
    data: DataFile,
    rows: options.Rows = None,
    neurons: Neurons,
    sections: options.Sections = None,
    top_k: options.TopK = None,
    outputs: Outputs,
    prove: options.Prove = False,
    region: options.Range = None,
    timeout: options.ProvingTimeout = 60,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    minimum: options.Minimum = None,
    merge: options.Merge = None,
    save: options.Save = None,
    subset: options.Subset = None,
    witnesses: options.Witnesses = None,
    json: options.Json = False,
    reports: Reports,
) -> Status:
    """Measure how much of a network the inputs of --data exercise.

    A triplet is two neurons of one layer and one of the next. Its coverage is the share of its three pairs that
    were seen in all four on/off combinations, and the score is the mean over all triplets. With --min, the exit
    status is 1 if a score is too low.
    """
    from verifier.cli.examples import read_examples

    writes = {
        "--report": reports.report,
        "--junit": reports.junit,
        "--subset": subset,
        "--witnesses": witnesses,
    }
    reads = [model, *(data.data or ()), *(region or ()), *filter(None, [neurons.reference])]
    check_targets(writes, [*reads, *(merge or ())])
    check_targets({**writes, "--save": save}, reads)  # a state may be brought up to date in place
    if witnesses is not None and not prove:
        raise InputError("--witnesses has no effect without --prove; add that, or leave it out")
    if subset is not None and not subset.lower().endswith(".npy"):
        raise InputError(
            f"--subset {subset} would be a NumPy array; end its name with .npy (--json lists the rows)"
        )
    least = _minimums(minimum or [])
    started = time.monotonic()
    network = verifier.load(model, output=outputs.output or (), head=outputs.head)
    given = read_examples(network, data, neurons, region)
    with cancel_on_interrupt() as cancel:
        with live_bounds(0, cancel, given.account) as progress, charging(time.monotonic() - started):
            result = verifier.measure_coverage(
                network,
                given.data,
                **given.keywords,
                rows=rows,
                sections=sections,
                top_k=top_k,
                merge=merge or (),
                state=save is not None,
                subset=subset is not None,
                prove=prove,
                min=least,
                timeout=timeout,
                seed=seed,
                workers=workers,
                progress=progress,
                cancel=cancel,
            )
        files = [(reports.report, partial(report.page, result, command=command_words(context)))]
        files += [(reports.junit, partial(report.junit, result))]
        made: list[tuple[str | None, Callable[[], bytes | str]]] = [
            (save if result.state else None, lambda: result.state or b""),
            (None if result.subset is None else subset, lambda: _chosen(given.data, result.subset or ())),
            (witnesses if result.reachable else None, lambda: npy_file(result.witnesses)),
        ]
        with delivering([*files, *made]):
            show(*([result.to_json()] if json else describe_coverage(result)))
    if result.stopped == "interrupted":
        return Status.INTERRUPTED
    return Status.OK if result.passed else Status.VIOLATED


def _minimums(texts: list[str]) -> dict[str, float]:
    least = {}
    for text in texts:
        name, _, number = text.strip().rpartition("=")
        name = name.strip().lower().replace("-", "_") or "coverage"
        if name in least:
            raise InputError(f"--min was given twice for {name}; keep one")
        (value,) = values.numbers(
            "--min", number.removesuffix("%"), "a share such as 0.8, 80% or kmnc=0.5", 1
        )
        least[name] = float(Decimal(repr(value)) / 100) if number.endswith("%") else value
    return least


def _chosen(examples: "Examples | None", rows: tuple[int, ...]) -> bytes:
    import numpy as np

    assert examples is not None
    parts, start = [], 0
    for batch in examples.read(256):
        parts.append(batch[np.isin(start + np.arange(len(batch)), rows)])
        if (start := start + len(batch)) > max(rows, default=0):
            break
    return npy_file(examples.form.stored(np.concatenate(parts)))
