"""Groups the nodes of a topologically sorted ONNX graph into layers, for neuron coverage.

A layer starts at weights, a pool or a Softmax, and runs through biases, normalisations, residual sums and reshapes
to the end of its activation. Weights whose results are only added up belong to one layer.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import prod
from typing import NamedTuple

from onnx import GraphProto, NodeProto

from frontends.layers import Channels, Layer
from frontends.onnx import graphs
from frontends.onnx import layer_kinds as kinds
from frontends.onnx.layer_kinds import Shape

_ENTRYWISE = kinds.ACTIVATIONS | kinds.ADJUSTMENTS | kinds.COPIES


class _Hop(NamedTuple):
    """A group of nodes that acts as one operation, such as an activation that is written out as several nodes.

    It maps one tensor to another of the same size, and no outside node reads its intermediate results.
    """

    nodes: list[NodeProto]

    @property
    def end(self) -> str:
        return str(self.nodes[-1].output[0])

    @property
    def operators(self) -> list[str]:
        return [node.op_type for node in self.nodes]

    @property
    def activation(self) -> str | None:
        found = [name for name in self.operators if name in kinds.ACTIVATIONS or name == "Where"]
        if not found or "ReduceMean" in self.operators:
            return None
        return found[0] if len(self.nodes) == 1 else f"gated {found[0]}"


def find_layers(graph: GraphProto, shapes: Mapping[str, Shape]) -> tuple[Layer, ...]:
    """Return the graph's layers in order. `shapes` gives one example's shape for each input-dependent tensor."""
    return _Finder(graph, shapes).layers()


class _Finder:
    def __init__(self, graph: GraphProto, shapes: Mapping[str, Shape]) -> None:
        self._shapes, self._outputs = shapes, {value.name for value in graph.output}
        self._nodes = [node for node in graph.node if any(name in shapes for name in node.output)]
        self._readers: dict[str, set[int]] = defaultdict(set)
        for number, node in enumerate(self._nodes):
            for name in graphs.reads(node):
                self._readers[name].add(number)
        self._channels: dict[str, Channels] = {}
        self._kinds: dict[str, str] = {}
        """The kind of each layer, such as "Conv + Relu", keyed by the tensor at which the layer ends."""
        self._taken: set[str] = set()

    def layers(self) -> tuple[Layer, ...]:
        layers: list[Layer] = []
        origins: dict[str, frozenset[int]] = {}
        for node in self._nodes:
            before = frozenset[int]().union(*(origins.get(name, ()) for name in graphs.reads(node)))
            results = [name for name in node.output if name in self._shapes and self._is_used(name)]
            for name in results:
                origins[name] = before
                if found := kinds.channels_of(node, name, self._shapes, self._channels):
                    self._channels[name] = found
            if results and results[0] not in self._taken:
                self._start(node, results[0], follows_a_layer=bool(before))
            if results and (name := results[0]) in self._kinds:
                channels = self._channels.get(name) or Channels(1, prod(self._shapes[name]), 1)
                origins |= dict.fromkeys(results, frozenset([len(layers)]))
                layers.append(Layer(name, self._kinds[name], channels, tuple(sorted(before))))
        return tuple(layers)

    def _is_used(self, name: str) -> bool:
        return name in self._readers or name in self._outputs

    def _start(self, node: NodeProto, tensor: str, *, follows_a_layer: bool) -> None:
        """If a layer starts at this node, record the layer's last tensor and its kind, such as "Conv + Relu"."""
        weighted = kinds.is_weighted(node, self._shapes)
        lone_activation = node.op_type in kinds.ACTIVATIONS and follows_a_layer
        if node.op_type in kinds.WHOLE:
            self._kinds[tensor] = node.op_type
        elif weighted or lone_activation or kinds.is_pool(node, self._shapes, self._channels):
            hops = list(self._hops(tensor, joins=weighted))
            hops = hops[: _length(hops, activated=lone_activation, adjusted=weighted)]
            self._taken.update(name for hop in hops for each in hop.nodes for name in each.output)
            parts = [node.op_type, *filter(None, (hop.activation for hop in hops))]
            self._kinds.setdefault(hops[-1].end if hops else tensor, " + ".join(parts))

    def _hops(self, tensor: str, *, joins: bool) -> Iterator[_Hop]:
        while tensor not in self._outputs and (hop := self._hop(tensor, joins=joins)):
            yield hop
            tensor = hop.end

    def _hop(self, start: str, *, joins: bool) -> _Hop | None:
        """Return the nodes of the next operation on the tensor `start`, such as a bias or an activation, or None.

        With `joins`, the operation may be a residual sum with another tensor.
        """
        inside, waiting = {start}, set(self._readers.get(start, ()))
        nodes: list[NodeProto] = []
        while waiting:
            waiting.remove(number := min(waiting))
            node = self._nodes[number]
            alone = not nodes and not waiting
            others = [n for n in node.input if n not in inside and prod(self._shapes.get(n, ())) > 1]
            if node.op_type not in (_ENTRYWISE if alone else _ENTRYWISE | kinds.PARTS):
                return None
            may_join = joins and alone and node.op_type in kinds.SUMS
            if (others and not may_join) or node.output[0] not in self._shapes:
                return None
            nodes.append(node)
            inside.add(result := node.output[0])
            if not waiting:
                return _Hop(nodes) if prod(self._shapes[result]) == prod(self._shapes[start]) else None
            if result in self._outputs:
                return None
            waiting |= self._readers.get(result, set())
        return None


def _length(hops: list[_Hop], *, activated: bool, adjusted: bool) -> int:
    """Return how many of `hops`, the operations that follow a layer's first node, still belong to that layer.

    A layer ends with its activation, which is the first node itself if `activated`. A layer with no activation ends at
    its first node, unless `adjusted` is set: then it ends at the last operation that changes values, such as a bias.
    """
    first = 0 if activated else next((place for place, hop in enumerate(hops) if hop.activation), None)
    if first is None:
        changing = [place for place, hop in enumerate(hops, 1) if not kinds.COPIES.issuperset(hop.operators)]
        return max(changing, default=0) if adjusted else 0
    end = first
    while end < len(hops) and hops[end].activation:
        end += 1
    # Gelu is often written with its factor of a half last.
    return end + (0 < end < len(hops) and len(hops[end - 1].nodes) > 1 and hops[end].operators == ["Mul"])
