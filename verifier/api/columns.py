"""Fits an input distribution to a model that takes named columns, categories or whole numbers."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from math import inf

import numpy as np

from frontends.data.messages import listed, quoted
from frontends.data.model_columns import ModelColumns
from frontends.errors import InputError
from frontends.ir import Array
from frontends.network import Network
from verifier.probability.distributions.law import Distribution
from verifier.probability.distributions.points import PointLaw
from verifier.search.targets.clauses import Clause


def columns_of(network: Network) -> ModelColumns:
    return ModelColumns(network._input_names, network._categories, network._fills)


def names_of(distribution: Distribution | None, network: Network) -> tuple[str, ...] | None:
    """Return the names of the inputs: the distribution's, or else the model's."""
    return (distribution and distribution._names) or network._input_names


def check_values(distribution: Distribution, network: Network) -> None:
    """Refuse a distribution that gives an input of categories any other value, or rows that are not whole numbers."""
    values_of = partial(distribution._values, size=network.input_size)
    _check(values_of, names_of(distribution, network), network)


def check_rows(rows: Array, names: Sequence[str] | None, network: Network) -> None:
    _check(lambda entry: np.unique(rows[:, entry]), names or network._input_names, network)


def _check(values_of: Callable[[int], Array | None], names: Sequence[str] | None, network: Network) -> None:
    levels, categories = network._levels, network._categories
    for entry in sorted({*levels, *np.flatnonzero(network._whole).tolist()}):
        name, values = quoted(names[entry]) if names else str(entry), values_of(entry)
        if entry in levels and (values is None or not np.isin(values, levels[entry]).all()):
            texts = categories.get(entry)
            known = [quoted(texts[int(level)]) if texts else f"{level:g}" for level in levels[entry]]
            others = [] if values is None or texts else np.setdiff1d(values, levels[entry]).tolist()
            given = f"the value {others[0]:g}" if len(others) else "other values"
            raise InputError(
                f"the input {name} is one of {listed(known)}, and is given {given}; use rows of its categories "
                'with --data, or in --dist give it law = "categorical"'
            )
        if values is not None and len(broken := values[values != np.rint(values)]):
            raise InputError(
                f"the model takes whole numbers for the input {name}, and {broken[0]:g} is none; round it"
            )


def check_region(clauses: Sequence[Clause], network: Network) -> None:
    """Refuse a specification whose input region gives an input of categories any other value."""
    names, is_whole = network._input_names, network._whole
    boxes = {id(clause.box): clause.box for clause in clauses}.values()
    for (entry, levels), box in product(network._levels.items(), boxes):
        low, high = (
            sign * float(box[entry, sign][0]) if (entry, sign) in box else sign * inf for sign in (-1, 1)
        )
        low, high = np.rint([low, high]) if is_whole[entry] else (low, high)
        count = high - low + 1 if is_whole[entry] or low == high else inf
        if count > sum(low <= level <= high for level in levels):
            texts = network._categories.get(entry)
            known = [
                f"{level:g}" + (f" for {quoted(texts[int(level)])}" if texts else "") for level in levels
            ]
            raise InputError(
                f"the input {quoted(names[entry]) if names else entry} is one of {listed(known)}, and the "
                f"specification lets it run from {low + 0.0:g} to {high + 0.0:g}; allow only those values"
            )


def check_same_columns(first: Network, other: Network) -> None:
    """Refuse two models for which one flat input would mean different things."""
    names, others = first._input_names or (), other._input_names or ()
    is_moved = any(others.index(name) != at for at, name in enumerate(names) if name in others)
    kinds = [(each._categories, each._levels, each._whole.tolist()) for each in (first, other)]
    if is_moved or kinds[0] != kinds[1]:
        raise InputError(
            f"{first.name} and {other.name} differ in the order, types or categories of their columns; "
            "export them with the same inputs, or take each alone"
        )


def as_trees_see(rows: Array, network: Network) -> Array:
    """Round rows to the model's input type if it has decision trees, and otherwise return them as they are.

    XGBoost puts its thresholds on values of the data, as float32. So 0.1 may be below its own threshold until rounded.
    """
    has_trees = any(name.startswith("TreeEnsemble") for name in network._operators)
    if not has_trees or rows.shape[1] != network.input_size:
        return rows
    near = network._runtime.rounded(rows.astype(np.float64))
    # Whole numbers and categories are left for `check_values`, which must see a wrong one.
    is_kept = network._whole | np.isin(range(network.input_size), list(network._levels)) | np.isinf(near)
    return np.where(is_kept, rows, near)


def point_law(distribution: Distribution, network: Network) -> PointLaw:
    law = distribution._point_law(network.input_size)
    assert isinstance(law, PointLaw)
    return law
