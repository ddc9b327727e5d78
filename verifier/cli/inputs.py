"""From the flags that describe the inputs to a distribution."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from frontends.data.dataset import Dataset
from frontends.data.messages import counted, listed
from frontends.data.reader import read_dataset
from frontends.data.selection import select
from frontends.errors import InputError
from frontends.network import Network
from frontends.vnnlib import input_box, read_vnnlib
from verifier.api.examples import shape_of
from verifier.cli import values
from verifier.cli.examples import check_order, table_options
from verifier.cli.groups import DataFile, Laws
from verifier.engine.workers import SINGLE_THREADED_BLAS
from verifier.probability import distributions
from verifier.probability.distributions import Distribution
from verifier.probability.distributions.columns import Columns
from verifier.probability.distributions.toml_file import read_sourced_distribution
from verifier.results import Scale


@dataclass(frozen=True)
class Inputs:
    """`distribution` is None if the user gave none. The `one_hot` inputs must stay fixed."""

    distribution: Distribution | None
    one_hot: tuple[int, ...] = ()
    account: tuple[str, ...] = ()
    """Lines that tell the user how their file was understood."""

    @property
    def names(self) -> tuple[str, ...] | None:
        return None if self.distribution is None else self.distribution._names

    def fixed(self, columns: list[str] | None, network: Network) -> list[int]:
        return sorted({*self.one_hot, *select("--fixed", columns or (), self.names, network.input_size)})


def read_inputs(network: Network, laws: Laws, data: DataFile) -> Inputs:
    flags = {"--uniform": laws.uniform, "--normal": laws.normal, "--region": laws.region, "--dist": laws.dist}
    flags["--data"] = data.data
    needing_data = {"--data-scale": data.data_scale, "--bounds": data.bounds, "--fit": laws.fit}
    needing_data["--numeric"] = ",".join(data.numeric or ()) or None
    idle = [flag for flag, value in needing_data.items() if value is not None] + table_options(data).given()
    chosen = [(flag, text) for flag, texts in flags.items() for text in texts or ()]
    if len(chosen) > 1:
        raise InputError(
            f"{chosen[0][0]} and {chosen[1][0]} each give a distribution; keep one (--dist can give each "
            "input its own law)"
        )
    match chosen:
        case [("--data", path)]:
            return _data(path, network, data, laws.fit)
        case _ if idle:
            raise InputError(f"{idle[0]} has no effect without --data; add that, or leave it out")
        case [("--uniform", text)]:
            return Inputs(distributions.Uniform(*values.interval("--uniform", text)))
        case [("--normal", text)]:
            return Inputs(distributions.Normal(*values.numbers("--normal", text, "MEAN,STD", 2)))
        case [("--region", path)]:
            specification = read_vnnlib(path)
            box = distributions.Uniform(*input_box(specification, network.input_size))
            return Inputs(distributions.with_source(box, path=path, sha256=specification.sha256))
        case [("--dist", path)]:
            return Inputs(read_sourced_distribution(path))
    return Inputs(None)


def _data(path: str, network: Network, options: DataFile, fit: Literal["normal", "mixture"] | None) -> Inputs:
    if fit and options.bounds is not None:
        raise InputError("--bounds cuts the balls around rows, and --fit replaces those; keep one of them")
    if fit and options.categorical:
        raise InputError(
            "--fit needs continuous inputs, and --categorical gives one-hot ones; keep one of them"
        )
    bounds = None if options.bounds is None else values.interval("--bounds", options.bounds)
    scale = (1.0, 1.0) if options.data_scale is None else values.ratio("--data-scale", options.data_scale)

    dataset = read_dataset(path, shape_of(network), table_options(options))
    check_order(dataset.names, dataset.source, network)
    rows, columns = dataset.rows, Columns.of_dataset(dataset, shape_of(network))
    quantities = select("--numeric", options.numeric or (), dataset.names, network.input_size)
    columns = replace(columns, flags=tuple(flag for flag in columns.flags if flag not in quantities))
    flags = listed([name for i, name in enumerate(dataset.names or ()) if i in columns.flags])
    if fit and flags:
        raise InputError(
            f"--fit needs continuous inputs, and a column of 0 and 1 is a flag ({flags}); leave --fit out, give "
            "each input its law with --dist, or if a flag is really a quantity, name it in --numeric"
        )
    numeric = np.ones(network.input_size, dtype=bool)
    numeric[list(dataset.one_hot)] = False
    if scale != (1, 1):
        with np.errstate(over="ignore"):  # the distribution refuses what overflows
            np.multiply(rows, scale[0], out=rows, where=numeric)
            np.divide(rows, scale[1], out=rows, where=numeric)
    rows.flags.writeable = False  # which spares the distribution a copy

    distribution: Distribution
    if fit:
        # On a busy machine the threads of BLAS wait for each other far longer than the work takes.
        with SINGLE_THREADED_BLAS:
            distribution = distributions.fit(rows, fit)
    elif bounds and dataset.one_hot:
        limits = np.where(numeric, bounds[0], 0), np.where(numeric, bounds[1], 1)
        distribution = distributions.Data(rows, bounds=limits)
    else:
        distribution = distributions.Data(rows, bounds=bounds)
    distribution = distributions.with_source(
        distribution,
        path=dataset.source,
        sha256=dataset.sha256,
        names=dataset.names,
        fitted=bool(fit),
        scale=Scale.of(*scale),
        columns=columns if options.data_scale is None else columns.scaled_to(rows),
    )
    account = _account(dataset) + (f"  flags, equal within a pair: {flags}",) * bool(flags)
    return Inputs(distribution, dataset.one_hot, account)


def _account(dataset: Dataset) -> tuple[str, ...]:
    rows = dataset.rows
    extent = f"{counted(len(rows), 'row')}, with values from {rows.min():g} to {rows.max():g}"
    return (f"{dataset.source}: {extent}", *(f"  {note}" for note in dataset.notes))
