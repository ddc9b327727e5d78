"""`verify generate`."""

import threading

from typer import Context

import verifier
from frontends.errors import InputError
from verifier import report
from verifier.cli import options, values
from verifier.cli.groups import DataFile, Neurons, Outputs, command_words
from verifier.cli.live import cancel_on_interrupt, live_bounds
from verifier.cli.status import Status
from verifier.cli.streams import show
from verifier.report.wording.generation import describe_generation


def generate(
    models: options.Models,
    *,
    context: Context,
    out: options.OutFolder,
    data: DataFile,
    rows: options.Rows = None,
    constraint: options.Constraint = "noise",
    max_change: options.MaxChange = None,
    patch: options.Patch = None,
    region: options.Range = None,
    fixed: options.Unchanged = None,
    oracle: options.Oracle = None,
    labels: options.Labels = None,
    classes: options.Classes = None,
    decision: options.Decision = None,
    tolerance: options.Tolerance = None,
    guidance: options.Guidance = "all",
    steps: options.Steps = 20,
    neurons: Neurons,
    outputs: Outputs,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    json: options.Json = False,
) -> Status:
    """Make one new input from each row of --data, so that the models go wrong and triplet coverage rises.

    With several models, a find is an input on which they disagree. With one, it is an input on which its answer
    is not that on the seed, or not the given label. The exit status is 0 however many are found.
    """
    from frontends.data.selection import select
    from frontends.onnx import read_network
    from verifier.cli.examples import read_examples
    from verifier.cli.folder import check_folder, write_folder

    if not data.data:
        raise InputError("missing option '--data'; see `verify generate --help`")
    check_folder(out, [*models, *data.data, *(region or ()), *filter(None, [labels, neurons.reference])])
    decides = decision is None and tolerance is None
    networks = [
        read_network(model, output=outputs.output or (), head=outputs.head, for_decision=decides)
        for model in models
    ]
    given = read_examples(networks[0], data, neurons, region)
    begun = threading.Event()  # until the seeds are judged there is nothing to write
    with cancel_on_interrupt(begun.is_set) as cancel:
        with live_bounds(0, cancel, given.account) as show_progress:

            def progress(now: "verifier.Progress") -> None:
                begun.set()
                show_progress(now)

            result = verifier.generate_tests(
                networks,
                given.data,
                **given.keywords,
                rows=rows,
                constraint=constraint,
                max_change=_max_change(max_change),
                patch=None if patch is None else _patch(patch),
                fixed=select(
                    "--fixed", fixed or (), given.data.names if given.data else None, networks[0].input_size
                ),
                oracle=oracle,
                labels=labels,
                encoding=data.encoding,
                classes=None if classes is None else classes.split(","),
                decision=decision,
                tolerance=tolerance,
                guidance=guidance,
                steps=steps,
                seed=seed,
                workers=workers,
                progress=progress,
                cancel=cancel,
            )
        write_folder(out, result, report.page(result, command=command_words(context)))
        show(*([result.to_json()] if json else describe_generation(result, out)))
    return Status.INTERRUPTED if result.stopped == "interrupted" else Status.OK


def _max_change(text: str | None) -> str | list[float] | None:
    if text is None or text.strip().endswith("%"):
        return text
    if "/" in text:
        return list(map(_fraction, text.split(",")))
    return values.numbers("--max-change", text, "B, a list A,B,... or a share of the range such as 10%")


def _fraction(text: str) -> float:
    numerator, denominator = values.fraction("--max-change", text, "B or A/B")
    if denominator == 0:
        raise InputError(f"--max-change {text} divides by 0; give a fraction such as 8/255")
    return numerator / denominator


def _patch(text: str) -> tuple[int, int]:
    sides = values.numbers("--patch", text.lower().replace("x", ","), "H,W in pixels")
    if len(sides) > 2 or not all(side.is_integer() for side in sides):
        raise InputError(f"cannot read --patch {text!r}; give H,W in whole pixels")
    return int(sides[0]), int(sides[-1])
