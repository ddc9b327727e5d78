"""The steps from a file to a `Network`."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import get_args

from onnx import ModelProto

from frontends.errors import InputError
from frontends.ir import Graph
from frontends.network import Head, Network, Port
from frontends.onnx import cleanup, graphs
from frontends.onnx.agreement import confirm
from frontends.onnx.batches import one_example
from frontends.onnx.files import Source, name_of, read_file
from frontends.onnx.finest import finest_runtime
from frontends.onnx.inputs import read_inputs
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.outputs import choose_outputs
from frontends.onnx.runner import Runner
from frontends.onnx.selection import Selection
from frontends.onnx.sessions import RuntimeFailureError
from frontends.onnx.tapping import read_layering
from frontends.onnx.translation import Translation
from frontends.onnx.variants import best_runner, own_runner, wider_runners


def read_network(source: Source, *, output: str | Sequence[str] = (), head: Head = "as-is") -> Network:
    """Read an ONNX model from a path, bytes or a ModelProto, which is left as it is.

    Each `output` is NAME[:INDICES], for an output or an inner tensor. `head` drops or adds a final Softmax.
    A model that onnxruntime runs but the IR cannot express is read too, and says what kept it out.
    Anything else raises InputError.
    """
    requests = [output] if isinstance(output, str) else output
    if not isinstance(requests, Sequence) or not all(isinstance(request, str) for request in requests):
        raise InputError(f"the output {output!r} is not a name; give NAME or NAME:INDICES, or a list of them")
    if head not in get_args(Head):
        raise InputError(f"there is no head {head!r}; choose from {', '.join(get_args(Head))}")
    name = name_of(source)
    try:
        return _read(source, name, requests, head)
    except RuntimeFailureError as error:
        raise InputError(
            f"{name}: onnxruntime fails on some inputs ({error}); export a model that takes any float input"
        ) from error
    except InputError as error:
        message = " ".join(str(error).removeprefix(f"{name}: ").split())
        raise InputError(f"{name}: {message}") from error


def _read(source: Source, name: str, requests: Sequence[str], head: Head) -> Network:
    file = read_file(source)
    model = cleanup.inline_functions(file.model)
    operators = Counter(node.op_type for node in graphs.all_nodes(model.graph.node))
    cleanup.check_opset(model)
    choices = choose_outputs(model.graph, requests, head)
    cleanup.prune(model, [choice.tensor for choice in choices])
    cleanup.check_deterministic(model)
    cleanup.check_weights(model)

    declared = read_inputs(model.graph)
    single, inputs = one_example(model, declared) or (model, declared)
    translation = Translation(single, inputs)  # before any run, since it refuses tensors that are too large
    own = own_runner(model, inputs, fixed_batch=declared[0].size // inputs[0].size)
    ports = tuple(choice.port(own.shapes[choice.tensor], own.dtypes[choice.tensor]) for choice in choices)
    selection = Selection(name, choices, ports)

    graph, unsupported = None, translation.obstacles
    if not unsupported:
        try:
            graph, precise = _checked(translation, selection, single, inputs, own)
        except UnsupportedError as reason:
            unsupported = (f"the graph as a whole ({reason})",)
    if graph is None:
        precise = best_runner(single, inputs, own)
    return Network(
        name=name,
        inputs=inputs,
        outputs=ports,
        head=head,
        sha256=file.sha256,
        _graph=graph,
        _replay=selection.runtime(own),
        _precise=selection.runtime(precise),
        _layering=partial(read_layering, single, inputs, selection, graph is not None),
        _finest=finest_runtime(precise, selection) if graph is None else None,
        _unsupported=unsupported,
        _external_sha256=file.external_sha256,
        _operators=dict(operators),
        _opset=graphs.opsets(model).get("", 0),
        _producer=f"{model.producer_name} {model.producer_version}".strip(),
        _ends_in_softmax=all(choice.ends_in_softmax for choice in choices),
    )


def _checked(
    translation: Translation, selection: Selection, model: ModelProto, inputs: Sequence[Port], own: Runner
) -> tuple[Graph, Runner]:
    """The IR, and the run of onnxruntime that confirms it."""
    for name, shape in own.shapes.items():
        if (ours := translation.tensors[name].shape) != shape:
            raise UnsupportedError(f"'{name}' is read with shape {list(ours)}, but runs as {list(shape)}")
    graph = selection.graph(translation)
    try:
        share = confirm(graph, selection.runtime(own))
    except UnsupportedError:
        # The IR merges constants that cancel, and then knows nothing of the rounding that they cause in the file.
        wider = next(wider_runners(model, inputs, own), None)
        if wider is not None and confirm(graph, selection.runtime(wider)) == 1:
            return graph, wider
        raise
    if share == 1 and own.precision != "float16":
        return graph, own
    # Float16 is too coarse to show every fault, and a run that overflows shows none.
    wider = next(wider_runners(model, inputs, own), None)
    if wider is not None and confirm(graph, selection.runtime(wider)):
        return graph, wider
    if not share:
        raise UnsupportedError("it overflows on every input tried, so its reading cannot be checked")
    return graph, own
