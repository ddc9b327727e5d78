"""Reading a model, and looking at it."""

from collections.abc import Sequence
from typing import Any, get_args

from frontends.network import Head, Network
from frontends.onnx import read_network
from verifier.api import arguments
from verifier.summary import Summary, summarise


def load(model: Any, *, output: str | Sequence[str] = (), head: Head = "as-is") -> Network:
    """Read an ONNX model from a path, bytes or a ModelProto, and check the reading against onnxruntime.

    `output` chooses outputs, each as "NAME" or "NAME:INDICES". `head` drops ("logits") or adds ("softmax") a
    final Softmax. Raises InputError if the model cannot be used.
    """
    return read_network(model, output=output, head=arguments.choice("head", head, get_args(Head)))


def inspect(model: Any) -> Summary:
    """What the verifier sees in a Network, or in anything that `load` reads."""
    return summarise(as_network(model))


def as_network(model: Any) -> Network:
    return model if isinstance(model, Network) else load(model)
