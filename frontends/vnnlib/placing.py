"""Matches the tensors of a VNN-LIB 2 file to those of the models, and so to places in the flat input and output."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from frontends.data.messages import counted, listed, quoted
from frontends.network import Network, Port
from frontends.vnnlib.networks import Declaration, hidden_in
from frontends.vnnlib.syntax import LineError
from frontends.vnnlib.tensors import Tensor


class Layout(NamedTuple):
    """The declared tensors in the file's order, each with its `positions`, and the sizes of the flat vectors."""

    tensors: tuple[Tensor, ...]
    input_size: int
    output_size: int


def placed(declared: Sequence[Declaration], network: Network | None, *, inputs_only: bool) -> Layout:
    """Place the tensors on a network, which for two declarations is a product. Raise LineError unless they fit.

    Tensors that are not compared with a network follow one another in the order of their declarations.
    """
    tensors = [tensor for each in declared for tensor in each.tensors]
    inputs, outputs = ([tensor for tensor in tensors if tensor.side == side] for side in "XY")
    starts = _in_order(inputs) | _in_order(outputs)
    if network is None:
        return Layout(_from(starts, tensors), *(sum(t.size for t in side) for side in (inputs, outputs)))
    if len(declared) == 2:
        return Layout(_on_product(declared, network), network.input_size, network.output_size)
    if inputs_only:
        starts |= _on_ports(inputs, network.inputs, "input")
        return Layout(_from(starts, tensors), network.input_size, sum(tensor.size for tensor in outputs))
    return Layout(_from(_on_model(tensors, network), tensors), network.input_size, network.output_size)


def _on_product(declared: Sequence[Declaration], product: Network) -> tuple[Tensor, ...]:
    first, second = declared
    if len(product._copies) != 2:
        raise LineError(second.line, "this declares a second network, and only `verify spec` takes two")
    found: list[Tensor] = []
    for network, copy in zip(declared, product._copies, strict=True):
        tensors = [*network.with_role("input"), *network.with_role("output"), *hidden_in(declared, network)]
        flag = "--output" if network is first or network.is_copy else "--other-output"
        starts = _on_model(tensors, copy.network, flag)
        earlier_outputs = 0 if network is first else product._copies[0].network.output_size
        for tensor in network.tensors:
            start = starts[tensor.name] + earlier_outputs * (tensor.side == "Y")
            positions: Sequence[int] = range(start, start + tensor.size)
            if tensor.side == "X" and network is second:
                positions = tuple(copy.reads[start : start + tensor.size].tolist())
            found.append(replace(tensor, positions=positions))
    return tuple(found)


def _on_model(tensors: Sequence[Tensor], model: Network, flag: str = "--output") -> dict[str, int]:
    """Return where each tensor starts in one model's flat input or output."""
    inputs, outputs = ([tensor for tensor in tensors if tensor.side == side] for side in "XY")
    starts = _on_ports(inputs, model.inputs, "input")
    if model.head != "as-is" and (hidden := [each for each in outputs if each.role == "hidden"]):
        raise LineError(hidden[0].line, "--head would change this hidden tensor too; leave --head out")
    return starts | _on_ports(outputs, model.outputs, "output", flag)


def _from(starts: dict[str, int], tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(replace(t, positions=range(starts[t.name], starts[t.name] + t.size)) for t in tensors)


def _in_order(tensors: Sequence[Tensor]) -> dict[str, int]:
    starts = accumulate((tensor.size for tensor in tensors), initial=0)
    return {tensor.name: next(starts) for tensor in tensors}


def _on_ports(tensors: Sequence[Tensor], ports: Sequence[Port], role: str, flag: str = "") -> dict[str, int]:
    """Match each tensor by its ONNX name, or else by its order, such that every port is declared.

    `flag` is the option with which the user can choose other ports, if there is one.
    """
    names, own = [port.name for port in ports], [tensor for tensor in tensors if tensor.role == role]
    numbers = {tensor.name: number for number, tensor in enumerate(own)}
    numbers |= {tensor.name: _named(tensor, names, role, flag) for tensor in tensors if tensor.onnx_name}
    if len({numbers[tensor.name] for tensor in own}) < len(own):
        raise LineError(own[0].line, f"two {role}s have the same ONNX name; declare each once")
    if set(numbers.values()) != set(range(len(ports))):
        remedy = "use a file that was written for this model" + f", or choose with {flag}" * bool(flag)
        raise LineError(
            own[0].line,
            f"this declares {counted(len(own), role)}, but the model has {len(ports)} ({listed(names)}); {remedy}",
        )
    for tensor in tensors:
        _check_fit(tensor, ports[numbers[tensor.name]])
    starts = list(accumulate((port.size for port in ports), initial=0))
    return {name: starts[number] for name, number in numbers.items()}


def _named(tensor: Tensor, names: list[str], role: str, flag: str) -> int:
    name = tensor.onnx_name or ""
    if names.count(name) != 1:
        remedy = "correct the name" + f", or choose it once with {flag}" * bool(flag)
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
