"""Translates a topologically sorted ONNX graph to the IR, or collects all the operators that prevent it."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from math import prod

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto

from frontends.errors import InputError
from frontends.ir import INPUT, Array, Builder, Smooth
from frontends.network import Port
from frontends.onnx import graphs
from frontends.onnx.algebra import staircase
from frontends.onnx.folding import FOLDS, Rounded
from frontends.onnx.limits import UnsupportedError, check_size
from frontends.onnx.operators import Operator, find
from frontends.onnx.tensors import REAL, Tensor, Variable, lift
from frontends.stopping import checkpoint

Scope = MutableMapping[str, Tensor]

_MOST_INNER_NODES = 1 << 16  # translated in branches and loop bodies, which can nest


class Translation:
    """Translates a model node by node. `tensors` maps each translated tensor's name to its constant or `Variable`."""

    def __init__(
        self,
        model: ModelProto,
        inputs: Sequence[Port],
        known: Mapping[str, Tensor] = {},
        masks: Mapping[str, Array] = {},
    ) -> None:
        """`known` has constants that the model reads but does not store, and `masks` an input's infinite entries."""
        self.builder = Builder(inputs[0].shape if len(inputs) == 1 else (sum(port.size for port in inputs),))
        self.tensors: dict[str, Tensor] = {**known, **graphs.initializers(model.graph)}
        self._model, self._inputs, self._opsets = model, inputs, graphs.opsets(model)
        self._obstacles: list[str] = []
        self._varying = graphs.dependents(model.graph)
        self._needed = {name for node in model.graph.node for name in graphs.reads(node)}
        self._needed |= {value.name for value in model.graph.output}
        self._inner_nodes = 0

        start = 0
        for port in inputs:
            places = np.arange(start, start + port.size).reshape(port.shape)
            x = Variable(self.builder, INPUT, places)
            x = staircase(x, "round") if port.is_whole and port.dtype != "string" else x
            x = x.typed(np.int64 if port.dtype == "string" else port.dtype)
            self.tensors[port.name] = x.masking(masks[port.name]) if port.name in masks else x
            start += port.size
        with np.errstate(all="ignore"):
            for node in model.graph.node:
                self._visit(node)
            for value in model.graph.output:
                self._finish(value.name)

    @cached_property
    def obstacles(self) -> tuple[str, ...]:
        """The unsupported operators that the model's outputs depend on, each listed once."""
        return tuple(dict.fromkeys(self._obstacles))

    def _visit(self, node: NodeProto) -> None:
        first_new = len(self.builder.steps) + 1
        try:
            results = self._apply(node, self.tensors)
        except InputError as error:
            raise InputError(f"at {node.op_type} '{node.output[0]}', {error}") from error
        except UnsupportedError as reason:
            results = self._give_up(node, str(reason))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # A malformed node. Whether it can run at all is for onnxruntime to say.
            results = self._give_up(node, f"could not be read: {error}")
        for name, result in _named(node, results):
            self.tensors[name] = result
            if isinstance(result, Variable) and result.value >= first_new:
                steps = self.builder.steps
                steps[result.value - 1] = replace(steps[result.value - 1], name=name)

    def _finish(self, output: str) -> None:
        """Make sure that an output of the model is no rounded constant."""
        if isinstance(tensor := self.tensors.get(output), Rounded):
            try:
                self.tensors[output] = tensor.exact()
            except UnsupportedError:
                self._obstacles.append(f"the output '{output}' (a constant that is computed with rounding)")

    def _apply(self, node: NodeProto, scope: Scope) -> list[Tensor | None]:
        checkpoint()
        name = graphs.operator_name(node)
        operator = find(name, self._opsets.get(graphs.domain_of(node.domain), 1))
        inputs = [scope.get(source) for source in node.input]
        missing = [source for source in graphs.outer_reads(node) if source not in scope]
        varies = any(isinstance(x, Variable) for x in inputs) or not self._varying.isdisjoint(missing)
        chosen = operator if varies else FOLDS.get(name, operator)
        if chosen is None:
            raise UnsupportedError("" if graphs.is_standard(node) else "not a standard operator")
        if missing:
            if scope is not self.tensors:
                raise UnsupportedError(f"its input '{missing[0]}'")
            return self._stand_ins(node)  # the cause of the missing input is already recorded

        is_rounded = any(isinstance(x, Rounded) for x in inputs)
        if is_rounded and (varies or not chosen.takes_constants):
            return self._without_rounding(node, operator, inputs, scope)
        results = self._call(node, chosen, inputs, scope)
        for number, result in enumerate(results):
            if isinstance(result, np.ndarray | np.generic):
                results[number] = np.asarray(result)
                if (is_rounded or isinstance(result, Rounded)) and result.dtype.kind == "f":
                    results[number] = marked = np.asarray(result).view(Rounded)
                    marked.exact = cache(partial(self._recomputed, node, operator, inputs, scope, number))
        return results

    def _call(
        self, node: NodeProto, operator: Operator, inputs: Sequence[Tensor | None], scope: Scope
    ) -> list[Tensor | None]:
        variables, first = [x for x in inputs if isinstance(x, Variable)], next(iter(inputs), None)
        if not operator.takes_integers and any(x.dtype != REAL for x in variables):
            raise UnsupportedError("of whole numbers")
        if not operator.takes_masks and any(x.masked.any() for x in variables):
            raise UnsupportedError("an infinite constant")
        if not variables and not operator.takes_constants and isinstance(first, np.ndarray):
            if first.dtype.kind != "f" and not operator.takes_integers:
                raise UnsupportedError("of whole numbers")
            inputs = [lift(self.builder, first).typed(first.dtype), *inputs[1:]]
        attributes = {
            name: partial(self._inline, value, scope) if isinstance(value, GraphProto) else value
            for name, value in graphs.attributes(node).items()
        }
        count = max(number for number, output in enumerate(node.output, start=1) if output)
        results = operator(inputs, attributes, count) + [None] * (len(node.output) - count)
        for output, result in zip(node.output, results, strict=True):
            if result is None and output in self._needed:
                raise UnsupportedError(f"its output '{output}'")
        return results

    def _without_rounding(
        self, node: NodeProto, operator: Operator | None, inputs: Sequence[Tensor | None], scope: Scope
    ) -> list[Tensor | None]:
        """Apply an operator, with each `Rounded` input computed inside the IR instead."""
        rounded = [name for name, x in zip(node.input, inputs, strict=True) if isinstance(x, Rounded)]
        reason = f"the constant '{[*rounded, node.output[0]][0]}' is computed with rounding"
        if operator is None:
            raise UnsupportedError(reason)
        try:
            return self._call(
                node, operator, [x.exact() if isinstance(x, Rounded) else x for x in inputs], scope
            )
        except UnsupportedError:
            raise UnsupportedError(reason) from None

    def _recomputed(
        self,
        node: NodeProto,
        operator: Operator | None,
        inputs: Sequence[Tensor | None],
        scope: Scope,
        number: int,
    ) -> Variable:
        result = self._without_rounding(node, operator, inputs, scope)[number]
        assert result is not None
        return lift(self.builder, result)

    def _inline(self, graph: GraphProto, outer: Scope, *arguments: Tensor) -> list[Tensor]:
        """Translate a branch, or one pass through a loop's body, and return its outputs."""
        own = dict(zip((value.name for value in graph.input), arguments, strict=True))
        scope = ChainMap({**graphs.initializers(graph), **own}, outer)
        self._inner_nodes += len(graph.node)
        if self._inner_nodes > _MOST_INNER_NODES:
            raise UnsupportedError(f"over {_MOST_INNER_NODES:,} nodes when written out")
        for node in graph.node:
            try:
                scope.update(_named(node, self._apply(node, scope)))
            except UnsupportedError as reason:
                raise UnsupportedError(f"it holds {_obstacle(node, str(reason))}") from None
        results = [scope[value.name] for value in graph.output]
        return [x.exact() if isinstance(x, Rounded) else x for x in results]

    def _give_up(self, node: NodeProto, reason: str) -> list[Tensor | None]:
        self._obstacles.append(_obstacle(node, reason))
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


def _named(node: NodeProto, results: Sequence[Tensor | None]) -> Iterable[tuple[str, Tensor]]:
    return ((name, x) for name, x in zip(node.output, results, strict=True) if name and x is not None)


def _obstacle(node: NodeProto, reason: str) -> str:
    return f"{node.op_type} ({reason})" if reason else str(node.op_type)
