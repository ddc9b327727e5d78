"""The arguments that coverage and generation share: the data, its units and range, and what a neuron is."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from hashlib import sha256
from math import inf, isfinite
from os import PathLike, fspath
from typing import Any

import numpy as np

from domains.interval import Interval
from frontends.data.arrays import memory_examples
from frontends.data.dataset import Examples, Shape
from frontends.data.features import TableOptions
from frontends.data.pixels import ImageLayout
from frontends.data.reader import open_examples
from frontends.errors import InputError
from frontends.ir import Array
from frontends.network import Network
from verifier.api import arguments
from verifier.coverage.neurons import Definition
from verifier.coverage.space import Units

UNKNOWN_COUNT = -1


def shape_of(network: Network) -> Shape:
    return network.inputs[0].shape if len(network.inputs) == 1 else (network.input_size,)


def examples_of(data: Any, name: str, network: Network, encoding: str | None) -> Examples:
    """From an array, a path, a `Data`, or an iterator of arrays, which can be read only once."""
    if isinstance(data, Examples):
        return data
    if isinstance(data, str | PathLike):
        return open_examples(fspath(data), shape_of(network), TableOptions(encoding=encoding))
    if isinstance(data, Iterator):
        return _of_batches(data, name, shape_of(network))
    return memory_examples(
        getattr(data, "rows", data) if hasattr(data, "_each_row") else data, name, shape_of(network)
    )


def _of_batches(batches: Iterator[Any], name: str, shape: Shape) -> Examples:
    first = memory_examples(next(batches, []), name, shape)
    digest, unread = sha256(), [first]

    def read(size: int) -> Iterator[Array]:
        if not unread:
            raise InputError(
                f"{name} is an iterator, and these options read it twice; give an array or a path, or state "
                "`reference` and `bounds`"
            )
        part: Examples | None = unread.pop()
        while part is not None:
            for rows in part.read(size):
                digest.update(rows.astype(np.float64).tobytes())
                yield rows
            part = next((memory_examples(batch, name, shape) for batch in batches), None)

    return replace(first, count=UNKNOWN_COUNT, read=read, sha256=digest.hexdigest)


def scale_of(value: Any) -> tuple[float, float]:
    """As the multiplier and the divisor of a `Scale`."""
    scale = arguments.number("data_scale", value, lambda v: 0 < abs(v) < inf, "a factor such as 1/255")
    if isinstance(value, Fraction) and max(abs(value.numerator), value.denominator) < 2**53:
        return float(value.numerator), float(value.denominator)
    return scale, 1.0


def units_of(scale: tuple[float, float], examples: Examples | None, size: int) -> Units:
    """One-hot inputs are not scaled."""
    factors = np.array(scale)[:, None].repeat(size, axis=1)
    factors[:, _one_hot(examples)] = 1
    return Units(*factors)


def bounds_of(value: Any, examples: Examples | None, size: int) -> Interval | None:
    if value is None:
        return None
    try:
        lower, upper = (np.broadcast_to(np.asarray(end, np.float64).ravel(), size).copy() for end in value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"bounds must be (low, high), each one number or {size:,} of them") from None
    if not ((lower >= -1e100) & (lower <= upper) & (upper <= 1e100)).all():
        raise InputError("the range of the inputs must be finite, and no low end may be above its high end")
    lower[_one_hot(examples)], upper[_one_hot(examples)] = 0, 1
    return Interval(lower, upper)


def image_of(examples: Examples | None, network: Network) -> ImageLayout | None:
    """The model's shape tells best, and then the data's. Named columns are no pixels just for being a square."""
    layout = ImageLayout.of(shape_of(network))
    if examples is None or (layout is not None and not layout.guessed):
        return layout
    stored = ImageLayout.of(examples.form.shape)
    pixels = not examples.names or all(any(map(str.isdigit, name)) for name in examples.names)
    return (stored or layout) if pixels and not examples.categories else None


def definition_of(saved: Mapping[str, Any], **given: Any) -> Definition:
    """An argument that is None is as in the `saved` definition, or else has its default."""
    chosen = (
        vars(Definition()) | dict(saved) | {name: value for name, value in given.items() if value is not None}
    )
    scaled, threshold = bool(chosen["scaled"]), chosen["threshold"]
    if not (isinstance(threshold, str) and threshold == "mean"):
        wanted = "'mean', or a number" + " from 0 to below 1, since the values are scaled to [0, 1]" * scaled
        threshold = arguments.number(
            "threshold", threshold, lambda v: 0 <= v < 1 if scaled else isfinite(v), wanted
        )
    return Definition(
        scaled,
        bool(chosen["per_position"]),
        threshold,
        arguments.whole_number("sections", chosen["sections"], 1, 10_000),
        arguments.whole_number("top_k", chosen["top_k"], 1, 100),
    )


def _one_hot(examples: Examples | None) -> list[int]:
    return [] if examples is None else [place for group in examples.categories for place in group]
