"""From the flags that describe data to what `verify coverage` and `verify generate` pass on."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

from frontends.data.dataset import Examples
from frontends.data.features import TableOptions
from frontends.data.messages import counted
from frontends.data.reader import open_examples
from frontends.errors import InputError
from frontends.network import Network
from verifier.api.examples import shape_of
from verifier.cli import values
from verifier.cli.groups import DataFile, Neurons


@dataclass(frozen=True)
class Given:
    data: Examples | None
    keywords: dict[str, Any]
    account: tuple[str, ...]
    """Lines that tell the user how their files were understood."""


def read_examples(network: Network, data: DataFile, neurons: Neurons, region: list[str] | None) -> Given:
    """The reference is read with the flags of the data."""
    table, shape = table_options(data), shape_of(network)
    if data.numeric:
        raise InputError("--numeric has no effect here, where no column is fixed as a flag; leave it out")
    if len(data.data or ()) > 1:
        raise InputError(
            "--data was given twice; keep one, or measure each with --save and then --merge the states"
        )
    if (
        not data.data
        and not neurons.reference
        and (idle := table.given() + ["--data-scale"] * bool(data.data_scale))
    ):
        raise InputError(f"{idle[0]} has no effect without --data; add that, or leave it out")
    paths = data.data[0] if data.data else None, neurons.reference
    examples, reference = opened = [
        None if path is None else open_examples(path, shape, table) for path in paths
    ]
    account = []
    for each in filter(None, opened):
        check_order(each.names, each.source, network)
        account += [f"{each.source}: {counted(each.count, 'row')}", *(f"  {note}" for note in each.notes)]
    if examples and reference and examples.names and reference.names and examples.names != reference.names:
        raise InputError(
            f"{reference.source} has other columns or categories than {examples.source}; make them alike"
        )
    top, bottom = (1.0, 1.0) if data.data_scale is None else values.ratio("--data-scale", data.data_scale)
    keywords = {
        "data_scale": Fraction(top) / Fraction(bottom),
        "bounds": _bounds(data.bounds, region or [], network),
        "reference": reference,
        "scaled": False if neurons.unscaled else None,
        "per_position": neurons.per_position or None,
        "threshold": _threshold(neurons.threshold),
    }
    return Given(
        examples, {name: value for name, value in keywords.items() if value is not None}, tuple(account)
    )


def table_options(data: DataFile) -> TableOptions:
    return TableOptions(
        columns=data.columns or (),
        ignore=data.ignore or (),
        label=data.label or (),
        categorical=data.categorical or (),
        names=() if data.names is None else [name.strip() for name in data.names.split(",")],
        header=data.header,
        encoding=data.encoding,
    )


def check_order(names: tuple[str, ...] | None, source: str, network: Network) -> None:
    """A model with one named input for each column shows when the columns are in another order."""
    ports, columns = [port.name for port in network.inputs], list(names or ())
    if columns != ports and sorted(columns) == sorted(ports):
        raise InputError(
            f"the columns of {source} are the model's inputs in another order; use --columns {','.join(ports)}"
        )


def _bounds(bounds: str | None, regions: list[str], network: Network) -> tuple[Any, Any] | None:
    if len(regions) + (bounds is not None) > 1:
        raise InputError("--bounds and --region each give the range of the inputs; keep one")
    if regions:
        from frontends.vnnlib import input_box, read_vnnlib

        return input_box(read_vnnlib(regions[0]), network.input_size)
    return None if bounds is None else values.interval("--bounds", bounds)


def _threshold(text: str | None) -> float | Literal["mean"] | None:
    if text is not None and text.lower() == "mean":
        return "mean"
    return None if text is None else values.numbers("--threshold", text, "a number or `mean`", 1)[0]
