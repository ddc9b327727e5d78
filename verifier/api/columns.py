"""Fits an input distribution to a model that takes named columns, categories or whole numbers."""

import numpy as np

from frontends.data.messages import listed, quoted
from frontends.data.model_columns import ModelColumns
from frontends.errors import InputError
from frontends.network import Network
from verifier.probability.distributions.law import Distribution
from verifier.probability.distributions.points import PointLaw


def columns_of(network: Network) -> ModelColumns:
    return ModelColumns(network._input_names, network._categories, network._fills)


def names_of(distribution: Distribution | None, network: Network) -> tuple[str, ...] | None:
    """Return the names of the inputs: the distribution's, or else the model's."""
    return (distribution and distribution._names) or network._input_names


def check_values(distribution: Distribution, network: Network) -> None:
    """Refuse a distribution that gives an input of categories any other value, or rows that are not whole numbers."""
    levels, whole = network._levels, np.flatnonzero(network._whole).tolist()
    if not (levels or whole):
        return
    names = names_of(distribution, network)
    for entry in sorted({*levels, *whole}):
        name, values = (
            quoted(names[entry]) if names else str(entry),
            distribution._values(entry, network.input_size),
        )
        if entry in levels and (values is None or not np.isin(values, levels[entry]).all()):
            known = network._categories.get(entry) or [f"{value:g}" for value in levels[entry]]
            raise InputError(
                f"the input {name} is one of {listed([quoted(each) for each in known])}, and the distribution gives "
                'it other values; use rows of such values with --data, or in --dist give it law = "categorical"'
            )
        if values is not None and len(broken := values[values != np.rint(values)]):
            raise InputError(
                f"the model takes whole numbers for the input {name}, and {broken[0]:g} is none; round it"
            )


def point_law(distribution: Distribution, network: Network) -> PointLaw:
    law = distribution._point_law(network.input_size)
    assert isinstance(law, PointLaw)
    return law
