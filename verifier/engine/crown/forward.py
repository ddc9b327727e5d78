"""Neuron ranges for a large network with few inputs, from a zonotope that runs ahead of back-substitution.

Back-substitution costs a pass through the network for each neuron that intervals leave in doubt, which deep down is
nearly all. A zonotope costs one for each input and each neuron that really is unstable. Unlike `domains.zonotope`, this
one keeps its generators in blocks, which are computed in parallel and stored only where they must be.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np

from domains.interval import Interval
from domains.rounding import Array, gamma, padded
from frontends.ir import INPUT, Affine, Diagonal, Elementwise, Graph, Linear, Rounding, Scale
from verifier.costs import priced
from verifier.engine.elementwise import parallel_lines

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
_Block = Callable[[], Array]
"""Computes some generators, one in each row."""

_BLOCK_NUMBERS, _MOST_NUMBERS = 1 << 20, 1 << 26  # the second is for all the generators of one value: 512 MB
_NEGLIGIBLE = 2.0**-30  # a gap under this share of an entry's size is not worth a generator


class _Zonotope(NamedTuple):
    """The set `centre` + the sum of each generator times a number from -1 to 1, +- `radius`. Each has one row."""

    centre: Array
    blocks: dict[int, _Block]
    """The generators. Blocks with the same key belong to the same noise symbols."""
    radius: Array
    size: Array
    """A bound on |centre| plus the sum of |generators|, which rounding errors are proportional to."""


class Forward:
    """Bounds a graph's values on one box, in order. Call `advance` for each."""

    def __init__(self, graph: Graph, box: Interval, each: Map) -> None:
        self._graph, self._each, self._keys, self._symbols = graph, each, 0, 0
        self._readers = Counter(source for step in graph.steps for source in step.sources)
        self._arguments = {
            step.sources[0] for step in graph.steps if isinstance(step.node, get_args(Elementwise))
        }
        self._known: dict[int, Interval] = {}
        centre, radius = box.centred()
        self._live = {INPUT: self._named(_Zonotope(centre, {}, radius, np.abs(centre)), radius)}

    def advance(self, value: int, known: Interval) -> float:
        """Narrow `known`, the range of the next value, in place. Return the estimated seconds."""
        self._known[value] = known
        if value == INPUT:
            return 0.0
        step = self._graph.steps[value - 1]
        node, sources = step.node, [self._live[source] for source in step.sources]
        if isinstance(node, Affine):
            found = _image(node.operators, sources, node.bias)
        elif isinstance(node, Scale):
            found = _image([Diagonal(node.factor)], sources, np.zeros(node.size))
        elif isinstance(node, Rounding):
            error = node.radius(*(self._known[source].magnitude for source in step.sources[1:]))
            found = sources[0]._replace(radius=padded(sources[0].radius + error, 2))
        elif isinstance(node, Elementwise):
            found = self._relaxed(sources[0], *parallel_lines(node, self._known[step.sources[0]]))
        else:
            centre, radius = known.centred()
            found = _Zonotope(centre, {}, radius, np.abs(centre))
        if value in self._arguments or self._readers[value] > 1:
            found = self._stored(found, known)
        self._live[value] = found
        self._readers.subtract(step.sources)
        self._live = {each: zonotope for each, zonotope in self._live.items() if self._readers[each]}
        work = node.size * (node.fan_in if isinstance(node, Affine) else 1)
        return priced(calls=20) + self._symbols * priced(multiply_adds=work, entries=3 * node.size)

    def _stored(self, zonotope: _Zonotope, known: Interval) -> _Zonotope:
        """Compute the generators, and narrow `known` to the range that they span."""

        def computed(block: _Block) -> tuple[Array, Array]:
            with np.errstate(all="ignore"):
                rows = block()
                return rows, np.abs(rows).sum(axis=0)

        found = list(self._each(computed, zonotope.blocks.values()))
        spread = padded(sum((sums for _, sums in found), np.zeros(known.lower.shape)), self._symbols)
        bounds = known.meet(Interval.around(zonotope.centre, padded(spread + zonotope.radius, 2)))
        known.lower[:], known.upper[:] = bounds.lower, bounds.upper
        blocks = {
            key: partial(np.asarray, rows) for key, (rows, _) in zip(zonotope.blocks, found, strict=True)
        }
        return _Zonotope(zonotope.centre, dict(blocks), zonotope.radius, np.abs(zonotope.centre) + spread)

    def _relaxed(self, argument: _Zonotope, slopes: Array, gaps: Interval) -> _Zonotope:
        middle, noise = gaps.centred()
        line = _image([Diagonal(slopes[0])], [argument], middle[0])
        return self._named(line._replace(radius=padded(line.radius + noise, 2)), noise)

    def _named(self, zonotope: _Zonotope, noise: Array) -> _Zonotope:
        """Turn the radius into a generator for each entry that has new `noise`, largest first, while there is room."""
        radius, width, blocks = zonotope.radius.copy(), zonotope.radius.shape[1], dict(zonotope.blocks)
        wanted = np.flatnonzero((noise > _NEGLIGIBLE * zonotope.size + 2.0**-400) & np.isfinite(radius))
        later = [self._graph.steps[v - 1].node.size for v in self._arguments if v >= len(self._known) and v]
        room = max(0, _MOST_NUMBERS // max(later, default=1) - self._symbols)
        wanted = wanted[np.argsort(-radius[0, wanted], kind="stable")[:room]]
        rows = max(1, _BLOCK_NUMBERS // self._graph.width)
        for some in (wanted[start : start + rows] for start in range(0, len(wanted), rows)):
            blocks[self._keys] = partial(_one_hot, some, radius[0, some], width)
            self._keys += 1
        self._symbols += len(wanted)
        radius[0, wanted] = 0
        return _Zonotope(zonotope.centre, blocks, radius, zonotope.size + zonotope.radius)


def _image(operators: Sequence[Linear], sources: Sequence[_Zonotope], bias: Array) -> _Zonotope:
    terms = list(zip(operators, sources, strict=True))
    count = 4 + sum(operator.fan_in for operator in operators)  # a Scale's factor is rounded four times

    def block(key: int) -> Array:
        first, *others = (
            operator(source.blocks[key]()) for operator, source in terms if key in source.blocks
        )
        return sum(others, first)

    centre = sum((operator(source.centre) for operator, source in terms), bias[None])
    reaches = [operator.absolute(np.vstack([each.size, each.radius])) for operator, each in terms]
    size, radius = np.sum(reaches, axis=0)[:, None]
    size = padded(size + np.abs(bias), count + 2)
    keys = sorted({key for source in sources for key in source.blocks})
    radius = padded(radius + gamma(count) * size, count + 2)
    return _Zonotope(centre, {key: partial(block, key) for key in keys}, radius, size)


def _one_hot(entries: Array, lengths: Array, width: int) -> Array:
    rows = np.zeros((width, len(entries))).T
    rows[np.arange(len(entries)), entries] = lengths
    return rows
