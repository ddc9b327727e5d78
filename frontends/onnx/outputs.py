"""Resolves --output and --head: which tensors and entries are the network's outputs, with or without Softmax."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import prod

from onnx import GraphProto, NodeProto, ValueInfoProto

from frontends.errors import InputError
from frontends.network import Head, Port
from frontends.onnx import graphs
from frontends.onnx.decisions import LabelOutput, keeps_ranking, label_outputs
from frontends.spelling import nearest

_RANGE = r"[0-9]{1,18}(?:-[0-9]{1,18})?"
_KEEPS_VALUES = {"Cast", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}


@dataclass(frozen=True)
class Choice:
    """A model output that the user chose by `name`. `tensor` holds its values, and differs after a ZipMap or --head."""

    name: str
    tensor: str
    ranges: tuple[range, ...] | None = None
    declared_type: str | None = None
    add_softmax: bool = False
    ends_in_softmax: bool = False

    def overlaps(self, other: "Choice") -> bool:
        if self.name != other.name or self.ranges is None or other.ranges is None:
            return self.name == other.name
        return any(a.start < b.stop and b.start < a.stop for a in self.ranges for b in other.ranges)

    def port(self, shape: tuple[int, ...], dtype: str) -> Port:
        """Describe the output, given its shape and type in a trial run. Raise InputError if it cannot be used."""
        size = prod(shape)
        if dtype not in graphs.FLOATS.values():
            raise InputError(
                f"the output '{self.name}' holds {dtype}, not floats; choose another with --output"
            )
        if size == 0:
            raise InputError(f"the output '{self.name}' is empty; choose another with --output")
        if self.add_softmax and size == 1:
            raise InputError(f"a Softmax of the single value '{self.name}' is always 1; use --head as-is")
        dtype = self.declared_type or dtype  # they differ if the model had to run in another precision
        if self.ranges is None:
            return Port(self.name, shape, dtype)
        if (last := max(entries[-1] for entries in self.ranges)) >= size:
            raise InputError(f"the output '{self.name}' has no entry {last}; choose from 0 to {size - 1}")
        indices = tuple(index for entries in self.ranges for index in entries)
        if len(set(indices)) < len(indices):
            raise InputError(f"an entry of the output '{self.name}' is chosen twice; name each once")
        return Port(self.name, shape, dtype, indices)


def choose_outputs(graph: GraphProto, requests: Sequence[str], head: Head) -> list[Choice]:
    """Return the outputs named by `requests`, each NAME[:INDICES]. Applying `head` may add nodes to `graph`."""
    makers = graphs.producers(graph)
    chosen = [_parse(request, graph, makers) for request in requests] or [_only_output(graph, makers)]
    for first, second in combinations(chosen, 2):
        if first.overlaps(second):
            raise InputError(f"entries of the output '{first.name}' are chosen twice; name each once")
    types = {value.name: graphs.FLOATS.get(value.type.tensor_type.elem_type) for value in graph.output}
    chosen = [
        replace(choice, tensor=_behind_zip_map(choice.name, makers), declared_type=types.get(choice.name))
        for choice in chosen
    ]
    endings = [_ending(choice.tensor, makers) for choice in chosen]
    if head == "logits" and not any(endings):
        names = ", ".join(f"'{choice.name}'" for choice in chosen)
        raise InputError(f"there is no final Softmax to drop before {names}; use --head as-is")
    return [_with_head(graph, choice, ending, head) for choice, ending in zip(chosen, endings, strict=True)]


def outputs_for_label(
    graph: GraphProto, label: LabelOutput, requests: Sequence[str], head: Head
) -> list[Choice]:
    """Return a list with the one output that holds the scores behind the model's label, or [] if those are unknown.

    The requested output (by default the only float one) is used if its argmax and argmin always match the scores'.
    """
    if (scores := label.scores) is None or label.rule is None:
        if requests:
            chosen = ", ".join(_parse(name, graph, graphs.producers(graph)).name for name in requests)
            raise InputError(
                f"the model has its own decision, '{label.name}', and no rule on {chosen} is known to give it; leave "
                "out --output to ask about that decision, or state another with --decision"
            )
        return []
    ranks = not label.rule.startswith("threshold")

    def decide(names: Sequence[str]) -> bool:
        first, *others = (_parse(name, graph, graphs.producers(graph)) for name in names)
        tensor = _behind_zip_map(first.name, graphs.producers(graph))
        same = keeps_ranking(graph, tensor, scores) if ranks else tensor == scores
        return same and not others and first.ranges is None

    if requests and not decide(requests):
        raise InputError(
            f"the model decides its output '{label.name}' by {label.rule} of '{scores}', which is not the chosen "
            "output; leave out --output to ask about that decision, or state another with --decision"
        )
    usual = float_outputs(graph)
    keeps_usual = requests or (len(usual) == 1 and decide(usual))
    return choose_outputs(graph, requests if keeps_usual else [scores], head if ranks else "as-is")


def watched_outputs(graph: GraphProto, label: LabelOutput) -> tuple[str, ...]:
    """Return the float outputs in which a NaN or infinity makes the model's label invalid.

    They are the outputs computed from the label's scores, or all float outputs if those scores are unknown.
    """
    later = graphs.dependents(graph, label.scores if label.rule else None)
    return tuple(name for name in float_outputs(graph) if name in later)


def float_outputs(graph: GraphProto) -> list[str]:
    """Return the names of the tensors that hold the model's float outputs, leaving out labels."""
    makers, labels = graphs.producers(graph), label_outputs(graph)
    names = (v.name for v in graph.output if _holds_floats(v, makers) and v.name not in labels)
    return list(dict.fromkeys(_behind_zip_map(name, makers) for name in names))


def _parse(request: str, graph: GraphProto, makers: dict[str, NodeProto]) -> Choice:
    """Parse NAME[:INDICES]. If the whole request is a tensor's name, that wins, since names may end in ':0'."""
    outputs = [value.name for value in graph.output]
    known = [*outputs, *makers]
    if request in known:
        return Choice(request, request)
    name, _, indices = request.rpartition(":")
    if name not in known:
        near = nearest(request, known)
        hint = f", or the inner tensor {near}" if near and near not in outputs else ""
        raise InputError(f"there is no output '{request}'; choose from {', '.join(outputs)}{hint}")
    indices = indices.replace(" ", "")
    if re.fullmatch(f"{_RANGE}(?:,{_RANGE})*", indices):
        ends = [part.split("-") for part in indices.split(",")]
        if all(ranges := tuple(range(int(pair[0]), int(pair[-1]) + 1) for pair in ends)):
            return Choice(name, name, ranges)
    raise InputError(f"cannot read the indices in '{request}'; write them like {name}:0,2,4-6")


def _only_output(graph: GraphProto, makers: dict[str, NodeProto]) -> Choice:
    """Return the model's only float output. A label stored as a float is ignored if there is another."""
    floats = list(dict.fromkeys(value.name for value in graph.output if _holds_floats(value, makers)))
    labels = label_outputs(graph)
    names = [name for name in floats if name not in labels] or floats
    if len(names) == 1:
        return Choice(names[0], names[0])
    scores = [node.input[0] for node in graph.node if node.op_type in ("ArgMax", "ArgMin") and node.input]
    if names:
        inner = f", or for the scores of its decision --output {scores[-1]}" if labels and scores else ""
        raise InputError(
            f"the model has several float outputs ({', '.join(names)}); choose with --output NAME{inner}"
        )
    example = f", such as --output {scores[-1]}" if scores else " with --output NAME"
    raise InputError(f"the model has no float output; name the inner tensor that holds its scores{example}")


def _holds_floats(value: ValueInfoProto, makers: dict[str, NodeProto]) -> bool:
    untyped = value.type.WhichOneof("value") is None
    mapped = _behind_zip_map(value.name, makers) != value.name
    return untyped or mapped or value.type.tensor_type.elem_type in graphs.FLOATS


def _behind_zip_map(name: str, makers: dict[str, NodeProto]) -> str:
    chain = _chain(name, makers, {"Identity"})
    return chain[-1].input[0] if chain and chain[-1].op_type == "ZipMap" else name


def _ending(name: str, makers: dict[str, NodeProto]) -> list[NodeProto]:
    """Return the nodes from the tensor `name` back through any reshapes to a Softmax or LogSoftmax, or [] if none."""
    chain = _chain(name, makers, _KEEPS_VALUES)
    return chain if chain and graphs.operator_name(chain[-1]) in ("Softmax", "LogSoftmax") else []


def _chain(name: str, makers: dict[str, NodeProto], passing: set[str]) -> list[NodeProto]:
    """List the nodes from tensor `name` backward via input 0, stopping after a node whose type is not in `passing`."""
    chain: list[NodeProto] = []
    while name in makers and makers[name].input and len(chain) < len(makers):
        chain.append(makers[name])
        if chain[-1].op_type not in passing:
            break
        name = chain[-1].input[0]
    return chain


def _with_head(graph: GraphProto, choice: Choice, ending: list[NodeProto], head: Head) -> Choice:
    last = ending[-1].op_type if ending else None
    if head == "logits" and ending:
        return replace(choice, tensor=_repeat(graph, ending, "Identity"))
    if head == "softmax" and last == "LogSoftmax":
        return replace(choice, tensor=_repeat(graph, ending, "Softmax"), ends_in_softmax=True)
    if head == "softmax" and not ending:
        return replace(choice, add_softmax=True, ends_in_softmax=True)
    return replace(choice, ends_in_softmax=last == "Softmax")


def _repeat(graph: GraphProto, ending: list[NodeProto], operator: str) -> str:
    """Add a copy of the graph's final nodes `ending` with the Softmax replaced by `operator`, and return its output."""
    taken = set(graphs.producers(graph))
    source: str = ending[-1].input[0]
    for original in reversed(ending):
        node = graph.node.add()
        node.CopyFrom(original)
        if original is ending[-1]:
            node.op_type = operator
        if node.op_type == "Identity":
            node.ClearField("attribute")
        name = original.output[0]
        while name in taken:
            name += "'"
        node.name, node.input[0], node.output[:] = "", source, [name]
        source = name
    return source
