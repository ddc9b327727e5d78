"""Finds out what a pipeline does to its columns: which numbers stand for categories, and which gaps are filled."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from onnx import ModelProto, NodeProto

from frontends.errors import InputError
from frontends.ir import INPUT, Array
from frontends.ir.definedness import is_guarded
from frontends.ir.dependence import READS
from frontends.network import Port, Runtime
from frontends.onnx import cleanup, graphs, texts
from frontends.onnx.inputs import read_inputs
from frontends.onnx.runner import probes
from frontends.onnx.tensors import Variable
from frontends.onnx.translation import Translation

_MOST_INPUTS = 4096  # the work is quadratic in them
_MATCHERS = ("Equal", "LabelEncoder", "OneHotEncoder")
_KEYS = ("cats_int64s", "keys_floats", "keys_int64s", "keys_tensor")


def with_codes(model: ModelProto) -> texts.Coded:
    """Return the model with codes in place of texts, and for each input the categories of its own encoders.

    An imputer joins several columns of texts in one tensor, and yet a category of one is none of the others.
    """
    shared = texts.coded(model)
    if not shared.categories:
        return shared
    encoding = graphs.copied(shared.model)
    cleanup.prune(encoding, [node.output[0] for node in encoding.graph.node if node.op_type in _MATCHERS])
    inputs, own = read_inputs(encoding.graph, shared.categories), dict[str, list[int]]()
    for port in with_levels(inputs, encoding, Translation(encoding, inputs)):
        if port.dtype == "string" and port.levels and all(port.levels):
            codes = sorted({int(code) for codes in port.levels for code in codes})
            own |= {port.name: codes} if len(codes) < len(port.categories or ()) else {}
    return texts.narrowed(shared, own) if own else shared


def with_levels(inputs: Sequence[Port], model: ModelProto, translation: Translation) -> tuple[Port, ...]:
    """Return the inputs with their `levels`: the keys of the encoders that each entry reaches unchanged."""
    size = sum(port.size for port in inputs)
    if size > _MOST_INPUTS:
        return tuple(inputs)
    codes = [len(port.categories or ()) for port in inputs for _ in range(port.size)]
    found: list[set[float]] = [set() for _ in codes]
    for node in model.graph.node:
        # Numbers are compared with constants for many reasons, but only an encoder makes them categories.
        if node.op_type in _MATCHERS and (node.op_type != "Equal" or any(codes)):
            for entry, keys, arrive in _arrivals(node, translation, size):
                if codes[entry]:
                    found[entry].update(keys[arrive & (keys >= 0) & (keys < codes[entry])].tolist())
                elif (
                    node.op_type != "Equal"
                    and arrive.all()
                    and (len(keys) > 1 or node.op_type == "OneHotEncoder")
                ):
                    found[entry].update(keys.tolist())
    each, ports = iter(found), []
    for port in inputs:
        levels = tuple(tuple(sorted(next(each))) for _ in range(port.size))
        adds_nothing = port.dtype == "bool" or all(
            len(one) in (0, len(port.categories or ())) for one in levels
        )
        ports.append(port if adds_nothing else replace(port, levels=levels))
    return tuple(ports)


def _arrivals(node: NodeProto, translation: Translation, size: int) -> Iterator[tuple[int, Array, Array]]:
    """Yield each input that alone sets a value that the node matches: (input, keys, which keys arrive unchanged)."""
    operands, given = [translation.tensors.get(name) for name in node.input], graphs.attributes(node)
    lists = [given[name] for name in _KEYS if name in given] or [
        c for c in operands if isinstance(c, np.ndarray)
    ]
    x = next((each for each in operands if isinstance(each, Variable)), None)
    if x is None or not lists or np.asarray(lists[0]).dtype.kind not in "if":
        return
    graph, keys = x.builder.graph(x.value), np.asarray(lists[0], np.float64).ravel()
    if is_guarded(graph) or not len(keys := keys[np.isfinite(keys)]):
        # A guard stands in for an unknown operator.
        return
    reads, places = graph.forward(np.eye(size, dtype=bool), READS), x.places[x.places >= 0]
    arrive = graph(keys[:, None].repeat(size, axis=1)) == keys[:, None]
    for place in places[reads[:, places].sum(axis=0) == 1]:
        yield int(reads[:, place].argmax()), keys, arrive[:, place]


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
    if not found:
        return {}
    # Another node may read the gap too, as an indicator of missing values does.
    filled, gapped = probes(inputs), probes(inputs)
    filled[:, list(found)], gapped[:, list(found)] = list(found.values()), np.nan
    with suppress(InputError):
        return found if np.array_equal(runtime.run(filled), runtime.run(gapped)) else {}
    return {}
