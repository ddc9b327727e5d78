"""CROWN with tail bounds: ranges that a network's neurons keep on a random input, except with a stated probability.

Wherever CROWN minimises a linear form over a box, this takes a tail bound instead if that is higher. Each form depends
on earlier bounds, and never on the random input. So all the bounds hold, by induction over the layers, unless the input
takes one of the forms past its tail bound. The union bound gives the probability of that. PROVEN (Weng and others,
2019) does the same for the outputs alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from domains.interval import Interval
from domains.rounding import TINY, Array, gamma
from frontends.ir import Affine, Graph, Scale
from verifier.engine.crown.bounds import Crown, Map
from verifier.engine.crown.forms import Forms
from verifier.engine.crown.inputs import Boxes, Minimum
from verifier.engine.crown.noise import Noise


@dataclass(frozen=True, eq=False)
class Bulk:
    """CROWN's input sets for random inputs. Each form's minimum fails with chance at most exp(-`surprise`)."""

    noise: Noise
    surprise: Array
    whole: Boxes

    @property
    def boxes(self) -> Interval:
        return self.whole.boxes

    def minimise(self, forms: Forms) -> Minimum:
        noise, worst = self.noise, self.whole.minimise(forms)
        error = noise.drift + gamma(noise.centre.shape[1] + 8) * np.abs(noise.centre)
        reach = noise.reach(forms, self.surprise) + forms.dot(error, absolute=True) + TINY
        likely = forms.dot(noise.centre) - reach * (1 + gamma(noise.centre.shape[1]))
        return worst._replace(least=np.fmax(worst.least, likely))


class TailBounds:
    """Bounds a graph's outputs on a batch of random inputs. Pass the graph through `with_relus` first.

    For random input i, all the bounds hold together except with chance exp(-`surprise[i]`). Half of that goes to the
    hidden neurons, and half to the outputs. The inputs on which the bounds hold form a convex set.
    """

    def __init__(self, graph: Graph, noise: Noise, surprise: Array) -> None:
        self._surprise = surprise
        arguments = {step.sources[0] for step in graph.steps if not isinstance(step.node, Affine | Scale)}
        entries = graph.input_size + sum(prod(graph.shapes[value]) for value in arguments)
        each = shared(surprise, 2 * 2 * entries)
        self._bulk = Bulk(noise, each, Boxes(noise.boxes(each)))
        self.crown = Crown(graph, self._bulk)

    def build(self, each: Map) -> Iterator[float]:
        """Bound the hidden neurons, and yield the estimated seconds of each piece of work. Call this once."""
        return self.crown.build(each=each)

    def outputs(self, sides: Array) -> Interval:
        """Bound the outputs, with shape (random input, output). Call this once, after `build`.

        `sides` lists the ends that need a tail bound: j is output j's lower end, and `output_size` + j its upper end.
        """
        crown, size = self.crown, self.crown.graph.output_size
        crown.inputs = replace(self._bulk, surprise=shared(self._surprise, 2 * max(len(sides), 1)))
        least = np.hstack([crown.ranges[-1].lower, -crown.ranges[-1].upper])
        boxes, wanted = np.repeat(np.arange(len(least)), len(sides)), np.tile(sides, len(least))
        for start in range(0, len(boxes), crown.forms_at_once):
            box, side = (each[start : start + crown.forms_at_once] for each in (boxes, wanted))
            objectives = (side[:, None] % size == np.arange(size)) * np.where(side < size, 1.0, -1.0)[:, None]
            least[box, side] = np.maximum(least[box, side], crown.lower_bounds(objectives, box).least)
        return Interval(least[:, :size], -least[:, size:])


def shared(surprise: Array, events: float | Array) -> Array:
    """Divide the probability exp(-surprise) equally among `events`. Return the surprise of each, rounded up."""
    each: Array = (surprise + np.log(events)) * (1 + 2.0**-40) + 2.0**-40
    return each
