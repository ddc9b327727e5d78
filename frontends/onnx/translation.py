"""Translates a topologically sorted ONNX graph to the IR, or collects all the operators that prevent it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod

import numpy as np
from onnx import ModelProto, NodeProto

from frontends.errors import InputError
from frontends.ir import INPUT, Builder, Smooth
from frontends.network import Port
from frontends.onnx import graphs
from frontends.onnx.folding import FOLDS, Rounded
from frontends.onnx.limits import UnsupportedError, check_size
from frontends.onnx.operators import find
from frontends.onnx.tensors import Tensor, Variable, lift
from frontends.stopping import checkpoint


class Translation:
    """Translates a model node by node. `tensors` maps each translated tensor's name to its constant or `Variable`."""

    def __init__(self, model: ModelProto, inputs: Sequence[Port], known: Mapping[str, Tensor] = {}) -> None:
        """`known` maps names to constant tensors that the model reads but does not store itself."""
        self.builder = Builder(inputs[0].shape if len(inputs) == 1 else (sum(port.size for port in inputs),))
        self.tensors: dict[str, Tensor] = {**known, **graphs.initializers(model.graph)}
        self._model, self._inputs, self._opsets = model, inputs, graphs.opsets(model)
        self._obstacles: list[str] = []
        self._varying = graphs.dependents(model.graph)
        self._needed = {name for node in model.graph.node for name in graphs.reads(node)}
        self._needed |= {value.name for value in model.graph.output}

        start = 0
        for port in inputs:
            places = np.arange(start, start + port.size).reshape(port.shape)
            self.tensors[port.name] = Variable(self.builder, INPUT, places)
            start += port.size
        with np.errstate(all="ignore"):
            for node in model.graph.node:
                checkpoint()
                self._visit(node)

    @cached_property
    def obstacles(self) -> tuple[str, ...]:
        """The unsupported operators that the model's outputs depend on, each listed once."""
        return tuple(dict.fromkeys(self._obstacles))

    def _visit(self, node: NodeProto) -> None:
        first_new = len(self.builder.steps) + 1
        try:
            results = self._apply(node)
        except InputError as error:
            raise InputError(f"at {node.op_type} '{node.output[0]}', {error}") from error
        except UnsupportedError as reason:
            results = self._give_up(node, str(reason))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # A malformed node. Whether it can run at all is for onnxruntime to say.
            results = self._give_up(node, f"could not be read: {error}")
        for name, result in zip(node.output, results, strict=True):
            if result is None or not name:
                continue
            self.tensors[name] = result
            if isinstance(result, Variable) and result.value >= first_new:
                steps = self.builder.steps
                steps[result.value - 1] = replace(steps[result.value - 1], name=name)

    def _apply(self, node: NodeProto) -> list[Tensor | None]:
        name = graphs.operator_name(node)
        operator = find(name, self._opsets.get(graphs.domain_of(node.domain), 1))
        inputs = [self.tensors.get(source) for source in node.input]
        missing = [source for source in node.input if source and source not in self.tensors]
        varies = any(isinstance(x, Variable) for x in inputs) or not self._varying.isdisjoint(missing)
        if not varies:
            operator = FOLDS.get(name, operator)
        if operator is None:
            raise UnsupportedError
        if missing:
            return self._stand_ins(node)  # the cause of the missing input is already recorded

        rounded = [source for source in node.input if isinstance(self.tensors.get(source), Rounded)]
        if rounded and (varies or not operator.takes_constants):
            raise UnsupportedError(f"the constant '{rounded[0]}' is computed with rounding")
        if not varies and not operator.takes_constants and isinstance(inputs[0], np.ndarray):
            if inputs[0].dtype.kind != "f":
                raise UnsupportedError("of whole numbers")
            inputs[0] = lift(self.builder, inputs[0])
        count = max(number for number, output in enumerate(node.output, start=1) if output)
        results = operator(inputs, graphs.attributes(node), count) + [None] * (len(node.output) - count)
        for output, result in zip(node.output, results, strict=True):
            if result is None and output in self._needed:
                raise UnsupportedError(f"its output '{output}'")
        return [_settled(result, rounded=bool(rounded)) for result in results]

    def _give_up(self, node: NodeProto, reason: str) -> list[Tensor | None]:
        self._obstacles.append(f"{node.op_type} ({reason})" if reason else node.op_type)
        return self._stand_ins(node)

    def _stand_ins(self, node: NodeProto) -> list[Tensor | None]:
        """Return placeholders for a node's outputs, so that translation can go on to find other unsupported nodes."""
        results: list[Tensor | None] = [None] * len(node.output)
        sources = [x.value for x in map(self.tensors.get, node.input) if isinstance(x, Variable)]
        for number, name in enumerate(node.output):
            if (shape := self._shapes.get(name)) is not None:
                check_size(shape, f"the tensor '{name}'")
                if name in self._varying:
                    results[number] = Variable.of(self.builder, Smooth("guard", prod(shape)), sources, shape)
        return results

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return graphs.float_shapes(self._model, {port.name: port.shape for port in self._inputs})


def _settled(result: Tensor | None, *, rounded: bool) -> Tensor | None:
    """Return an operator's result, marked as `Rounded` if it is a float constant that may have a rounding error."""
    if result is None or isinstance(result, Variable):
        return result
    array, inexact = np.asarray(result), rounded or isinstance(result, Rounded)
    return array.view(Rounded) if inexact and array.dtype.kind == "f" else array
