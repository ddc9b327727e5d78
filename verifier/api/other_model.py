"""Reads the second model of a question about two, and matches its inputs to the first's."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from frontends.data.messages import quoted
from frontends.data.model_columns import ModelColumns
from frontends.errors import InputError
from frontends.ir import Array
from frontends.network import Network
from verifier.api.models import read_model
from verifier.api.requests.sources import ModelFile


def read_other(other: Any, output: Sequence[str], first: Any, data: Any, *, for_decision: bool) -> Any:
    """Load `other` with the options that the `first` model's file has. Those that choose outputs may not fit it."""
    if isinstance(other, Network):
        if output:
            raise InputError("other_output is for a file; give `output` to `load` instead")
        return other
    like = first if isinstance(first, ModelFile) else ModelFile(model="")
    file = replace(
        like, model=os.fspath(other) if isinstance(other, os.PathLike) else other, output=tuple(output)
    )
    if like.output and not output:
        with suppress(InputError):
            return read_model(replace(file, output=like.output), data, for_decision=for_decision)
    try:
        return read_model(file, data, for_decision=for_decision)
    except InputError as error:
        raise InputError(str(error).replace("--output", "--other-output")) from error


def reads_of(other: Network, first: Network, names: Sequence[str] | None) -> Array:
    """Return the place of each input of `other` among those of `first`, which have these `names`."""
    order = ModelColumns(other._input_names, other._categories).order(names, first.name)
    if order is None and other.input_size != first.input_size:
        raise InputError(
            f"{first.name} takes {first.input_size:,} inputs and {other.name} takes {other.input_size:,}, so they "
            "cannot be given the same input"
        )
    shapes = [
        [size for size in each.inputs[0].shape if size > 1]
        for each in (first, other)
        if len(each.inputs) == 1
    ]
    if len(shapes) == 2 and min(map(len, shapes)) > 1 and shapes[0] != shapes[1]:
        raise InputError(
            f"{first.name} takes the shape {shapes[0]} and {other.name} takes {shapes[1]}, so the same numbers mean "
            "different things to them; export one with a Transpose in front"
        )
    reads = np.arange(first.input_size) if order is None else np.array(order)
    for own, place in enumerate(reads.tolist()):
        if other._categories.get(own) != first._categories.get(place):
            name = quoted(names[place]) if names else place
            raise InputError(
                f"{first.name} and {other.name} do not have the same categories for the input {name}"
            )
    return reads
