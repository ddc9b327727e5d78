"""`verify robustness`."""

from typing import Literal

import verifier
from frontends.data.selection import select
from verifier.cli import options
from verifier.cli.files import check_target, write_whole
from verifier.cli.live import cancel_on_interrupt, live_bounds
from verifier.cli.regions import regions_json
from verifier.cli.status import OF_VERDICT, Status
from verifier.cli.streams import show
from verifier.cli.values import numbers
from verifier.cli.wording import describe


def robustness(
    model: options.Model,
    eps: options.Eps,
    k: options.K,
    delta: options.Delta,
    uniform: options.Uniform = None,
    normal: options.Normal = None,
    region: options.Region = None,
    dist: options.Dist = None,
    data: options.Data = None,
    data_scale: options.DataScale = None,
    bounds: options.Bounds = None,
    fit: options.Fit = None,
    columns: options.Columns = None,
    ignore: options.Ignore = None,
    label: options.Label = None,
    categorical: options.Categorical = None,
    names: options.Names = None,
    header: options.Header = None,
    norm: options.Norm = "inf",
    input_units: options.InputUnits = None,
    output_units: options.OutputUnits = None,
    fixed: options.Fixed = None,
    output: options.Output = None,
    head: options.Head = "as-is",
    confidence: options.Confidence = 0.99,
    require: options.Require = None,
    method: options.Method = "auto",
    timeout: options.Timeout = 60,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    json: options.Json = False,
    regions: options.Regions = None,
) -> Status:
    """Decide whether a network is probabilistically robust.

    Draw two inputs that are within D of each other. The property holds if the chance p that their outputs
    are more than K times as far apart is at most E.

    Give at most one of --uniform, --normal, --region, --dist and --data. Without any, every input is taken
    to be uniform on 0,1.
    """
    from frontends.data.features import TableOptions
    from verifier.cli.inputs import DataOptions, read_inputs

    table = TableOptions(
        columns=columns or (),
        ignore=ignore or (),
        label=label or (),
        categorical=categorical or (),
        names=() if names is None else [name.strip() for name in names.split(",")],
        header=header,
    )
    sources = {"--uniform": uniform, "--normal": normal, "--region": region, "--dist": dist, "--data": data}
    units_in = _input_units(input_units)
    units_out = None if output_units is None else numbers("--output-units", output_units, "A,B,...")
    if regions is not None:
        read = [model, *(region or ()), *(dist or ()), *(data or ())]
        check_target(
            "--regions", regions, [*read, *(path.rpartition(":")[0] for path in read)]
        )  # FILE.npz:NAME

    network = verifier.load(model, output=output or (), head=head)
    inputs = read_inputs(network, sources, DataOptions(data_scale, bounds, fit, table, seed))
    held = {*inputs.one_hot, *select("--fixed", fixed or (), inputs.names, network.input_size)}
    with cancel_on_interrupt() as cancel:
        with live_bounds(eps, cancel, inputs.account) as progress:
            result = verifier.verify(
                network,
                eps=eps,
                k=k,
                delta=delta,
                inputs=inputs.distribution,
                norm=norm,
                input_units=units_in,
                output_units=units_out,
                fixed=sorted(held),
                confidence=confidence,
                require=require,
                timeout=timeout,
                seed=seed,
                workers=workers,
                method=method,
                regions=regions is not None,
                progress=progress,
                cancel=cancel,
            )
        try:
            show(*([result.to_json()] if json else describe(result)))
        finally:
            if regions is not None:
                write_whole(regions, regions_json(result, network.input_size))
    return Status.INTERRUPTED if cancel.is_set() else OF_VERDICT[result.verdict]


def _input_units(text: str | None) -> list[float] | Literal["range", "std"] | None:
    match text:
        case None | "range" | "std":
            return text
    return numbers("--input-units", text, "range, std or A,B,...")
