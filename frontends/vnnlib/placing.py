"""Matches the tensors of a VNN-LIB 2 file to those of the model, and so to places in its flat input and output."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from frontends.data.messages import counted, listed, quoted
from frontends.network import Network, Port
from frontends.vnnlib.syntax import LineError
from frontends.vnnlib.tensors import Tensor


def placed(tensors: Sequence[Tensor], network: Network | None, *, inputs_only: bool) -> tuple[Tensor, ...]:
    """Return the tensors in the same order, each with its `start`. Raise LineError unless they fit the network.

    Tensors that are not compared with a network follow one another in the order of their declarations.
    """
    inputs, outputs = ([tensor for tensor in tensors if tensor.side == side] for side in "XY")
    starts = _in_order(inputs) if network is None else _on_ports(inputs, network.inputs, "input")
    if network is None or inputs_only:
        starts |= _in_order(outputs)
    else:
        if network.head != "as-is" and (hidden := [each for each in outputs if each.role == "hidden"]):
            raise LineError(hidden[0].line, "--head would change this hidden tensor too; leave --head out")
        starts |= _on_ports(outputs, network.outputs, "output")
    return tuple(replace(tensor, start=starts[tensor.name]) for tensor in tensors)


def _in_order(tensors: Sequence[Tensor]) -> dict[str, int]:
    starts = accumulate((tensor.size for tensor in tensors), initial=0)
    return {tensor.name: next(starts) for tensor in tensors}


def _on_ports(tensors: Sequence[Tensor], ports: Sequence[Port], role: str) -> dict[str, int]:
    """Match each tensor by its ONNX name, or else by its order, such that every port is declared."""
    names, own = [port.name for port in ports], [tensor for tensor in tensors if tensor.role == role]
    numbers = {tensor.name: number for number, tensor in enumerate(own)}
    numbers |= {tensor.name: _named(tensor, names, role) for tensor in tensors if tensor.onnx_name}
    if len({numbers[tensor.name] for tensor in own}) < len(own):
        raise LineError(own[0].line, f"two {role}s have the same ONNX name; declare each once")
    if set(numbers.values()) != set(range(len(ports))):
        remedy = "use a file that was written for this model" + ", or choose with --output" * (
            role != "input"
        )
        raise LineError(
            own[0].line,
            f"this declares {counted(len(own), role)}, but the model has {len(ports)} ({listed(names)}); {remedy}",
        )
    for tensor in tensors:
        _check_fit(tensor, ports[numbers[tensor.name]])
    starts = list(accumulate((port.size for port in ports), initial=0))
    return {name: starts[number] for name, number in numbers.items()}


def _named(tensor: Tensor, names: list[str], role: str) -> int:
    name = tensor.onnx_name or ""
    if names.count(name) != 1:
        remedy = (
            "correct the name" if role == "input" else "correct the name, or choose it once with --output"
        )
        raise LineError(tensor.line, f"{quoted(name)} is not one of the {role}s ({listed(names)}); {remedy}")
    return names.index(name)


def _check_fit(tensor: Tensor, port: Port) -> None:
    """Axes of size 1 move no entry, so they may differ. Equal sizes are not enough: [2, 3] may be [3, 2] transposed."""
    shape, theirs = port.shape if port.indices is None else (port.size,), f"the model's {quoted(port.name)}"
    if [extent for extent in tensor.shape if extent > 1] != [extent for extent in shape if extent > 1]:
        raise LineError(
            tensor.line,
            f"{tensor.name} has the shape {list(tensor.shape)}, but {theirs} has {list(shape)} for one "
            "example; declare that shape, and index it accordingly",
        )
    if tensor.dtype not in ("real", port.dtype):
        raise LineError(
            tensor.line,
            f"{tensor.name} is {tensor.dtype}, but {theirs} is {port.dtype}; declare that, or real",
        )
