"""Gives access to the values of a model's hidden layers, both in onnxruntime and in the IR."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np
from onnx import ModelProto, helper, numpy_helper

from frontends.errors import InputError
from frontends.ir import Array
from frontends.layers import Layer, Layering, Tap, Traced
from frontends.network import Port
from frontends.onnx import cleanup, graphs
from frontends.onnx.batches import batch_runner
from frontends.onnx.layer_finder import find_layers
from frontends.onnx.runner import Tensors, open_runner
from frontends.onnx.selection import Selection
from frontends.onnx.sessions import RuntimeFailureError
from frontends.onnx.tensors import Variable
from frontends.onnx.translation import Translation


def read_layering(model: ModelProto, inputs: Sequence[Port], selection: Selection, in_ir: bool) -> Layering:
    """Return the layers of a model that takes one example, with functions that compute each layer's values."""
    if any(choice.add_softmax for choice in selection.choices):
        model = graphs.copied(model)
        selection = _with_softmax_nodes(model, selection)
    layers = find_layers(model.graph, _shapes(model, inputs))
    tapped = graphs.exposing(model, [layer.name for layer in layers])
    batches = batch_runner(tapped, inputs, as_written=True)
    evaluate = batches.together if batches else open_runner(tapped, inputs, as_written=True).alone
    run = partial(_run, evaluate, selection, layers)
    return Layering(layers, run, lambda: _traced(model, inputs, selection, layers) if in_ir else None)


def _with_softmax_nodes(model: ModelProto, selection: Selection) -> Selection:
    """Add the Softmax that --head asks for to the ONNX graph itself, so that it is found as a layer."""
    choices, made = list(selection.choices), set()
    for number, (choice, port) in enumerate(zip(choices, selection.ports, strict=True)):
        if choice.add_softmax:
            size, flat, shares = (f"{choice.name} ({part})" for part in ("size", "flat", "softmax"))
            if shares not in made:
                shape = np.array([-1, prod(port.shape)])
                model.graph.initializer.append(numpy_helper.from_array(shape, size))
                model.graph.node.append(helper.make_node("Reshape", [choice.tensor, size], [flat]))
                model.graph.node.append(helper.make_node("Softmax", [flat], [shares], axis=1))
            made.add(shares)
            choices[number] = replace(choice, tensor=shares, add_softmax=False)
    if "" not in graphs.opsets(model):
        model.opset_import.append(helper.make_opsetid("", 13))
    cleanup.prune(model, [choice.tensor for choice in choices])
    return replace(selection, choices=choices)


def _shapes(model: ModelProto, inputs: Sequence[Port]) -> dict[str, tuple[int, ...]]:
    """Return the shape of each tensor that depends on the input, by running the model once."""
    varying = graphs.dependents(model.graph)
    used = {name for node in model.graph.node for name in graphs.reads(node)}
    inner = [name for node in model.graph.node for name in node.output if name in varying and name in used]
    # ONNX's shape inference would stop at an operator that it does not know.
    shapes = open_runner(graphs.exposing(model, inner), inputs, as_written=True).shapes
    return {port.name: port.shape for port in inputs} | {n: s for n, s in shapes.items() if n in varying}


def _run(
    evaluate: Callable[[Array], Tensors], selection: Selection, layers: Sequence[Layer], rows: Array
) -> tuple[list[Array], Array]:
    try:
        tensors = evaluate(rows)
    except RuntimeFailureError as error:
        raise InputError(
            f"{selection.model_name}: onnxruntime fails on some inputs ({error}); give only inputs that it accepts"
        ) from error
    return [tensors[layer.name] for layer in layers], selection.chosen(tensors)


def _traced(
    model: ModelProto, inputs: Sequence[Port], selection: Selection, layers: Sequence[Layer]
) -> Traced | None:
    translation = Translation(model, inputs)
    tensors = [translation.tensors.get(layer.name) for layer in layers]
    views = [x for x in tensors if isinstance(x, Variable) and x.value and x.is_permutation]
    names = [translation.builder.steps[view.value - 1].name for view in views]
    graph = selection.graph(translation, kept=names)
    values = {step.name: number for number, step in enumerate(graph.steps, 1)}
    if len(views) < len(layers) or not all(name and name in values for name in names):
        return None
    return Traced(graph, tuple(Tap(values[n], x.places.ravel()) for n, x in zip(names, views, strict=True)))
