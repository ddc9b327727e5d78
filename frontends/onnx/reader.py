"""Reads an ONNX file into a `Network`: validates it, chooses the outputs, translates it and checks the IR."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple, get_args

from onnx import ModelProto

from frontends.errors import InputError
from frontends.ir import Graph
from frontends.network import Head, Network, OwnDecision, Port, levels_of
from frontends.onnx import cleanup, columns, decisions, graphs
from frontends.onnx.batches import one_example
from frontends.onnx.decisions import LabelOutput
from frontends.onnx.deployed import Deployment
from frontends.onnx.dimensions import ExampleShapes, fix_dimensions, shape_requests
from frontends.onnx.files import ModelFile, Source, name_of, read_file
from frontends.onnx.inputs import read_inputs
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.outputs import choose_outputs, outputs_for_label, watched_outputs
from frontends.onnx.runner import Runner, open_runner, probes
from frontends.onnx.runtime import OnnxRuntime
from frontends.onnx.selection import Selection
from frontends.onnx.sessions import RuntimeFailureError
from frontends.onnx.tapping import read_layering
from frontends.onnx.translation import Translation


class _Asked(NamedTuple):
    """How the caller wants a model to be read."""

    outputs: Sequence[str]
    head: Head
    decides: bool
    input_shapes: Sequence[str]


def read_network(
    source: Source,
    *,
    output: str | Sequence[str] = (),
    head: Head = "as-is",
    for_decision: bool = False,
    input_shape: str | Sequence[str] | Sequence[int] = (),
    examples: ExampleShapes = tuple,
) -> Network:
    """Read an ONNX model from a path, bytes or a ModelProto, which is not modified.

    Each `output` is NAME[:INDICES], for an output or an inner tensor. `head` drops or adds a final Softmax.
    With `for_decision`, a file that has a label or action output is read up to the scores that decide it.
    Sizes that the file leaves open are those of each `input_shape`, [NAME=]SIZES, or else those of the `examples`.
    A model that onnxruntime runs but the IR cannot express is read too, and lists its unsupported operators.
    Anything else raises InputError.
    """
    requests = [output] if isinstance(output, str) else output
    if not isinstance(requests, Sequence) or not all(isinstance(request, str) for request in requests):
        raise InputError(f"the output {output!r} is not a name; give NAME or NAME:INDICES, or a list of them")
    if head not in get_args(Head):
        raise InputError(f"there is no head {head!r}; choose from {', '.join(get_args(Head))}")
    asked = _Asked(requests, head, for_decision, shape_requests(input_shape))
    return _named(source, name_of(source), asked, examples)


def _named(source: Source | ModelFile, name: str, asked: _Asked, examples: ExampleShapes = tuple) -> Network:
    try:
        return _read(source if isinstance(source, ModelFile) else read_file(source), name, asked, examples)
    except InputError as error:
        message = " ".join(str(error).removeprefix(f"{name}: ").split())
        raise InputError(f"{name}: {message}") from error


def _read(
    file: ModelFile, name: str, asked: _Asked, examples: ExampleShapes, *, by_rule: bool = True
) -> Network:
    requests, head, decides, _ = asked
    whole = graphs.copied(cleanup.inline_functions(file.model))
    operators = Counter(node.op_type for node in graphs.all_nodes(whole.graph.node))
    cleanup.check_opset(whole)
    asked = asked._replace(input_shapes=fix_dimensions(whole.graph, asked.input_shapes, examples))
    labels, label = decisions.label_outputs(whole.graph), None
    if labels and decides:
        label = decisions.label_output(whole, [each for each in labels if each in requests] or labels)
        label = label if by_rule else LabelOutput(label.name)
        label = replace(label, watched=watched_outputs(whole.graph, label))
        choices = outputs_for_label(whole.graph, label, [r for r in requests if r not in labels], head)
    else:
        choices = choose_outputs(whole.graph, requests, head)
    fetched = [choice.tensor for choice in choices] + ([label.name, *label.watched] if label else [])
    model = graphs.copied(whole)
    cleanup.prune(model, fetched)
    cleanup.check_weights(model)

    shipped = model
    model, categories = columns.with_codes(shipped)
    declared = read_inputs(model.graph, categories)
    single, inputs = one_example(model, declared) or (model, declared)
    # The nodes that make the label are no part of the IR, nor of the layers.
    scoring = graphs.copied(single) if label and choices else single
    if scoring is not single:
        cleanup.prune(scoring, [choice.tensor for choice in choices])
    translation = Translation(scoring, inputs)  # before any run, since it refuses tensors that are too large
    cleanup.check_deterministic(model, translation.tensors)
    inputs = columns.with_levels(inputs, scoring, translation)
    runner = _as_shipped(whole, shipped, inputs, fetched, declared[0].size // inputs[0].size)
    if label and any(runner.dtypes[choice.tensor] not in graphs.FLOATS.values() for choice in choices):
        return _read(file, name, asked, examples, by_rule=False)  # the scores are quantized
    ports = tuple(each.port(runner.shapes[each.tensor], runner.dtypes[each.tensor]) for each in choices)
    selection, unsupported = Selection(name, choices, ports), translation.obstacles
    if label is not None:
        _check_label(label, runner, ports)
        if not choices:
            label = decisions.without_rule(shipped, label, runner.dtypes[label.name])
            ports = (Port(label.name, runner.shapes[label.name], runner.dtypes[label.name]),)
            unsupported = (f"the output '{label.name}' (no argmax, argmin or threshold is known to give it)",)
    steps = Graph(translation.builder.input_shape, tuple(translation.builder.steps))
    runtime = OnnxRuntime(runner, single, inputs, selection, label, (steps.operations, steps.entries))

    graph = None
    if not unsupported:
        try:
            graph = _checked(translation, inputs, selection, runner, runtime)
        except UnsupportedError as reason:
            unsupported = (f"the graph as a whole ({reason})",)
    return Network(
        name=name,
        inputs=inputs,
        outputs=ports,
        head=head,
        sha256=file.sha256,
        _graph=graph,
        _runtime=runtime,
        _layering=partial(read_layering, scoring, inputs, selection, graph is not None),
        _deployment=None
        if graph is None
        else Deployment(graph, scoring, inputs, selection, label, runtime.precision),
        _decision=None if label is None else OwnDecision(label.name, label.rule, label.classes),
        _for_decision=partial(_named, file, name, asked._replace(decides=True))
        if labels and not decides
        else None,
        _unsupported=unsupported,
        _input_shapes=tuple(asked.input_shapes),
        _fills=columns.fills(scoring, translation, runtime, inputs),
        _external_sha256=file.external_sha256,
        _operators=dict(operators),
        _opset=graphs.opsets(model).get("", 0),
        _producer=f"{model.producer_name} {model.producer_version}".strip(),
        _ends_in_softmax=bool(choices) and all(choice.ends_in_softmax for choice in choices),
    )


def _as_shipped(
    whole: ModelProto, pruned: ModelProto, inputs: Sequence[Port], fetched: Sequence[str], fixed_batch: int
) -> Runner:
    """Open the whole graph in onnxruntime, or if that fails, only the part that the `fetched` tensors need.

    The whole graph is preferred because pruning can change which nodes onnxruntime fuses, and so its results.
    """
    with suppress(RuntimeFailureError):
        return Runner(graphs.exposing(whole, fetched), inputs, fetched, fixed_batch=fixed_batch)
    return open_runner(pruned, inputs, fetched, fixed_batch=fixed_batch)


def _check_label(label: LabelOutput, runner: Runner, scores: Sequence[Port]) -> None:
    count, size = prod(runner.shapes[label.name]), sum(port.size for port in scores)
    if count != 1 or (label.rule is not None and label.rule.startswith("threshold") != (size == 1)):
        raise InputError(
            f"the output '{label.name}' is not one label among several for each example; "
            "say which scores decide, with --output, and how, with --decision"
        )


def _checked(
    translation: Translation,
    inputs: Sequence[Port],
    selection: Selection,
    runner: Runner,
    runtime: OnnxRuntime,
) -> Graph:
    """Return the IR graph, or raise UnsupportedError if it disagrees with onnxruntime on a few trial inputs.

    Each query later repeats the comparison on its own samples.
    """
    for choice in selection.choices:
        ours, theirs = translation.tensors[choice.tensor].shape, runner.shapes[choice.tensor]
        if ours != theirs:
            raise UnsupportedError(
                f"'{choice.tensor}' is read with shape {list(ours)}, but runs as {list(theirs)}"
            )
    graph = selection.graph(translation)
    # Every category is tried, since a misread one would show on no other.
    rows = probes(inputs, min(max([8, *map(len, levels_of(inputs).values())]), 256))
    if fault := runtime.misreading(rows, graph(rows), runtime.run(rows)):
        raise UnsupportedError(fault)
    return graph
