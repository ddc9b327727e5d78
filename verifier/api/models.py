"""The public functions `load` and `inspect`, and the choice of the rule that turns a model's outputs into a label."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np

from frontends.data.reader import stored_shapes
from frontends.ir import Shape
from frontends.network import Head, Network
from frontends.onnx import read_network
from frontends.vnnlib import Declaration
from verifier.api.requests import checks
from verifier.api.requests.base import answers
from verifier.api.requests.inspecting import InspectRequest
from verifier.api.requests.sources import DataFile, ModelFile
from verifier.probability.distributions import Data
from verifier.properties.labels.decision import Decision
from verifier.summary import Summary, summarise


def load(
    model: Any,
    *,
    output: str | Sequence[str] = (),
    head: Head = "as-is",
    input_shape: str | Sequence[str] | Sequence[int] = (),
) -> Network:
    """Load an ONNX model from a path, bytes or a ModelProto, and test the loaded graph against onnxruntime.

    `output` chooses outputs, each as "NAME" or "NAME:INDICES". `head` drops ("logits") or adds ("softmax") a
    final Softmax. `input_shape` fixes sizes that the file leaves open, as (3, 32, 32), or for each of several inputs
    as "NAME=3,32,32". Raises InputError if the model cannot be used.
    """
    return read_network(
        model, output=output, head=checks.choice("head", head, get_args(Head)), input_shape=input_shape
    )


@answers(InspectRequest)
def inspect(request: InspectRequest) -> Summary:
    """Summarise a model as the verifier reads it: its inputs, outputs, layers and unsupported operators."""
    return summarise(as_network(request.model))


def read_model(file: ModelFile, data: Any = None, *, for_decision: bool) -> Network:
    """Load a model. Here and below, the examples in `data` fix any sizes that are still open."""
    return read_network(
        file.model,
        output=file.output,
        head=file.head or "as-is",
        for_decision=for_decision,
        input_shape=file.input_shape,
        examples=partial(example_shapes, data),
    )


def example_shapes(data: Any) -> list[Shape]:
    """Return the shapes that one example may have, in any data that a request takes or in a VNN-LIB network."""
    if isinstance(data, Declaration):
        return data.example_shapes
    if isinstance(data, Data):
        return example_shapes(data._unread["data"]) if data._unread else [data._shape]
    if isinstance(data, DataFile):
        return example_shapes(data.data)
    if isinstance(data, str | os.PathLike):
        return stored_shapes(os.fspath(data))
    return [data.shape[1:]] if isinstance(data, np.ndarray) else []


def as_network(model: Any, data: Any = None) -> Network:
    return (
        model if isinstance(model, Network) else read_network(model, examples=partial(example_shapes, data))
    )


def for_decision(model: Any, data: Any = None) -> Network:
    """Load a classifier. If the model outputs a label or action, use the scores that decide it as the outputs."""
    if not isinstance(model, Network):
        return read_network(model, for_decision=True, examples=partial(example_shapes, data))
    return model._for_decision() if model._for_decision else model


class Classifier(NamedTuple):
    network: Network
    decision: Decision
    record: dict[str, str | None]
    """The decision rule, in the form that a result's `question` records."""

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """What the model's own output calls each label, if it has names for them."""
        return None if self.network._decision is None else self.network._decision.classes


def as_classifier(model: Any, decision: str | None, data: Any = None) -> Classifier:
    """Load a model and the rule that turns its outputs into a label: `decision`, else the model's own, else argmax."""
    network = for_decision(model, data) if decision is None else as_network(model, data)
    if (own := network._decision) is None:
        decision = "argmax" if decision is None else decision
        record = {"decision": decision, "decision_output": None}
        return Classifier(network, Decision.parse(decision, network.output_size), record)
    rule = Decision("own", 1) if own.rule is None else Decision.parse(own.rule, network.output_size)
    return Classifier(network, rule, {"decision": own.rule or "own", "decision_output": own.output})
