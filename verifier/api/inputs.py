"""Builds the input distribution of a request, reading any data, region or distribution file that it names."""

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from frontends.data.dataset import Dataset
from frontends.data.messages import counted, listed
from frontends.data.reader import read_dataset
from frontends.data.selection import select
from frontends.errors import InputError
from frontends.network import Network
from frontends.vnnlib import input_box, read_region
from verifier.api import examples
from verifier.api.columns import as_trees_see, check_values, columns_of
from verifier.api.extents import Extent, extent_of_columns
from verifier.api.requests.sources import DataFile, DistributionOptions, RowOptions
from verifier.engine.workers import SINGLE_THREADED_BLAS
from verifier.probability.distributions import Data, Distribution, Normal, Uniform, as_distribution, fit
from verifier.probability.distributions.columns import Columns
from verifier.probability.distributions.parameters import limits, widened_box
from verifier.probability.distributions.source import with_source
from verifier.probability.distributions.toml_file import read_sourced_distribution
from verifier.results import Scale

_SUFFIXES = {".toml": "dist", ".vnnlib": "region"}


@dataclass(frozen=True)
class Inputs:
    distribution: Distribution
    account: tuple[str, ...] = ()
    """Lines that tell the user how their data was read."""
    extent: Extent | None = None


def read_inputs(given: Any, network: Network) -> Inputs:
    """Build the distribution from the `inputs` field of a request. None means uniform on [0, 1]."""
    found = _read(given, network)
    found = replace(found, distribution=found.distribution._with_rows(partial(as_trees_see, network=network)))
    check_values(found.distribution, network)
    return found


def _read(given: Any, network: Network) -> Inputs:
    if isinstance(given, str | os.PathLike):
        path = os.fspath(given)
        if name := _SUFFIXES.get(os.path.splitext(path.lower().removesuffix(".gz"))[1]):
            given = DistributionOptions.from_texts({name: [path]})
    if isinstance(given, Data) and (given._unread or examples.is_read_as_table(given, network)):
        given = examples.data_options(given)
    match given:
        case None:
            return Inputs(Uniform(0, 1))
        case DistributionOptions(uniform=(low, high)):
            return Inputs(Uniform(low, high))
        case DistributionOptions(normal=(mean, std)):
            return Inputs(Normal(mean, std))
        case DistributionOptions(region=str(path)):
            specification = read_region(path, network)
            box = Uniform(*input_box(specification, network.input_size))
            return Inputs(with_source(box, path=path, sha256=specification.sha256))
        case DistributionOptions(dist=str(path)):
            return Inputs(read_sourced_distribution(path, columns_of(network)))
        case DataFile() as options:
            return _around_rows(options, network)
        case Data():
            examples.check_channels(given, network)
            return Inputs(given._for_input(examples.shape_of(network)))
    return Inputs(as_distribution(given)._for_model(columns_of(network)))


def distribution_of(given: Any, network: Network) -> Distribution:
    return read_inputs(given, network).distribution


def _around_rows(options: DataFile, network: Network) -> Inputs:
    """Read a data set, and return the distribution of inputs near its rows or, with `fit`, a density fitted to them."""
    dataset, size = _dataset(options, network), network.input_size
    fitted = options.fit if isinstance(options, DistributionOptions) else None
    rows, columns = dataset.rows, Columns.of_dataset(dataset, examples.shape_of(network))
    quantities = select("--numeric", options.numeric, dataset.names, size)
    plain = {*quantities, *network._categories}
    columns = replace(columns, flags=tuple(flag for flag in columns.flags if flag not in plain))
    flags = listed([name for i, name in enumerate(dataset.names or ()) if i in columns.flags])
    if fitted and flags:
        raise InputError(
            f"--fit needs continuous inputs, and a column of 0 and 1 is a flag ({flags}); leave --fit out, give "
            "each input its law with --dist, or if a flag is really a quantity, name it in --numeric"
        )
    numeric = np.ones(size, dtype=bool)
    numeric[[*dataset.one_hot, *network._levels]] = False
    if (scale := options.data_scale or (1.0, 1.0)) != (1, 1):
        with np.errstate(over="ignore"):  # the distribution refuses what overflows
            np.multiply(rows, scale[0], out=rows, where=numeric)
            np.divide(rows, scale[1], out=rows, where=numeric)
    rows.flags.writeable = False  # the distribution would copy a writeable array

    distribution: Distribution
    if fitted:
        # On a busy machine the threads of BLAS wait for each other far longer than the work takes.
        with SINGLE_THREADED_BLAS:
            distribution = fit(rows, fitted)
    else:
        bounds = options.bounds
        if bounds is not None and not numeric.all():
            box = widened_box(limits(bounds), size, "bounds")
            bounds = (
                np.where(numeric, box.lower, rows.min(axis=0).clip(max=0)),
                np.where(numeric, box.upper, rows.max(axis=0).clip(min=1)),
            )
        noise = options.noise if isinstance(options, RowOptions) else None
        distribution = Data(rows, bounds=bounds, noise=noise or "uniform")._for_input(
            examples.shape_of(network)
        )
    distribution = with_source(
        distribution,
        path=dataset.source,
        sha256=dataset.sha256,
        names=dataset.names,
        fitted=bool(fitted),
        scale=Scale.of(*scale),
        columns=columns if options.data_scale is None else columns.scaled_to(rows),
    )
    span = f"with values from {rows.min():g} to {rows.max():g}"
    notes = [*dataset.notes, *[f"flags, equal within a pair: {flags}"] * bool(flags)]
    account = (f"{dataset.source}: {counted(len(rows), 'row')}, {span}", *(f"  {note}" for note in notes))
    return Inputs(distribution, account, extent_of_columns(columns))


def _dataset(options: DataFile, network: Network) -> Dataset:
    if isinstance(options.data, str):
        dataset = read_dataset(
            options.data, examples.shape_of(network), examples.table_options(options, network)
        )
        examples.check_order(dataset.names, dataset.source, network)
        return dataset
    found = examples.open_data(options.data, options, network)
    rows, as_bytes = found.whole(), found.form.dtype == np.uint8
    return Dataset(rows, found.source, found.sha256(), found.notes, found.names, found.categories, as_bytes)
