"""Finds out what a pipeline does to its columns: which numbers stand for categories, and which gaps are filled."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from onnx import ModelProto

from frontends.errors import InputError
from frontends.ir import INPUT
from frontends.ir.definedness import is_guarded
from frontends.ir.dependence import READS
from frontends.network import Port, Runtime
from frontends.onnx import graphs
from frontends.onnx.runner import probes
from frontends.onnx.tensors import Variable
from frontends.onnx.translation import Translation

_MOST_INPUTS = 4096  # the work is quadratic in them


def with_levels(inputs: Sequence[Port], model: ModelProto, translation: Translation) -> tuple[Port, ...]:
    """Return the inputs with their `levels`: the categories of each entry that reaches a one-hot encoder as it is."""
    size, found = sum(port.size for port in inputs), {}
    for node in model.graph.node if size <= _MOST_INPUTS else ():
        if node.op_type != "OneHotEncoder" or not isinstance(
            x := translation.tensors.get(node.input[0]), Variable
        ):
            continue
        graph, keys = (
            x.builder.graph(x.value),
            np.array(graphs.attributes(node).get("cats_int64s", ()), float),
        )
        if is_guarded(graph):  # it has a stand-in for an unsupported operator
            continue
        reads, images = (
            graph.forward(np.eye(size, dtype=bool), READS),
            graph(keys[:, None].repeat(size, axis=1)),
        )
        for place in x.places[x.places >= 0]:
            if reads[:, place].sum() == 1 and (images[:, place] == keys).all():
                found[int(reads[:, place].argmax())] = tuple(keys.tolist())
    ports, start = [], 0
    for port in inputs:
        levels = tuple(found.get(start + i, ()) for i in range(port.size)) if found else ()
        ports.append(replace(port, levels=levels) if any(levels) and not port.categories else port)
        start += port.size
    return tuple(ports)


def fills(
    model: ModelProto, translation: Translation, runtime: Runtime, inputs: Sequence[Port]
) -> dict[int, float]:
    """For each entry of the input that an imputer of NaN reads as it is, return the value that it puts in."""
    found: dict[int, float] = {}
    for node in model.graph.node:
        given = graphs.attributes(node) if node.op_type == "Imputer" else {}
        x = (
            translation.tensors.get(node.input[0])
            if np.isnan(given.get("replaced_value_float", 0.0))
            else None
        )
        if isinstance(x, Variable) and x.value == INPUT:
            values = np.broadcast_to(given["imputed_value_floats"], x.shape)
            found.update(zip(x.places.ravel().tolist(), values.ravel().tolist(), strict=True))
    # Another node may read the gap too, as an indicator of missing values does.
    filled, gapped = probes(inputs), probes(inputs)
    filled[:, list(found)], gapped[:, list(found)] = list(found.values()), np.nan
    with suppress(InputError):
        return found if found and np.array_equal(runtime.run(filled), runtime.run(gapped)) else {}
    return {}
