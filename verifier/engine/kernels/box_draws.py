"""Draws uniform points from boxes straight into SIMD lanes, where a compiled `Program` reads its inputs.

Writing an image to memory takes longer than running a small network on it. So the points are not kept, and the few that
turn out to matter are drawn a second time, from the same random numbers.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from domains.interval import Interval
from domains.rounding import UNIT, Array, down
from verifier.engine.kernels.batches import STREAMS, streams, uniforms
from verifier.engine.kernels.compiler import compiled
from verifier.engine.kernels.lanes import (
    DOUBLE_LANES,
    aligned,
    distance,
    every_double,
    load,
    maximum,
    multiply_add,
    store,
    where_negative,
)


class BoxDraws(NamedTuple):
    """Independent random points, of which number n is uniform on box `chosen[n]`. Sorted `chosen` is the fastest."""

    state: Array
    """The state of the random generators before the first point."""
    corners: Array
    sides: Array
    chosen: Array
    origins: Array
    """For each box, the point from which the distances of its draws are measured."""
    scales: Array
    """For each input, a lower bound on 1 / its unit of distance."""

    @classmethod
    def of(
        cls, boxes: Interval, chosen: Array, origins: Array, units: Array, rng: np.random.Generator
    ) -> "BoxDraws":
        sides = (boxes.upper - boxes.lower) * (
            1 - 4 * UNIT
        )  # so that no point rounds past the end of its box
        corners, sides, origins = (
            np.array(each, np.float64, order="C") for each in (boxes.lower, sides, origins)
        )
        with np.errstate(over="ignore"):
            return cls(streams(rng), corners, sides, chosen.astype(np.int64), origins, down(1 / units))

    def points(self, wanted: Array, most: int) -> Iterator[tuple[Array, Array]]:
        """Yield the indices at which the mask `wanted` is true, and the points there, at most `most` at a time."""
        places, inputs = np.flatnonzero(wanted), len(self.scales)
        state, memory = self.state.copy(), aligned(DOUBLE_LANES * inputs + STREAMS, np.float64)
        drawn = 0
        for some in (places[start : start + most] for start in range(0, len(places), most)):
            points = np.empty((len(some), inputs))
            drawn = _copy_points(self, state, drawn, some, memory, points)
            yield some, points


@compiled
def draw_lanes(draws: BoxDraws, state: Array, first: int, memory: Array, lengths: Array) -> None:
    """Draw the points from number `first` on, one for each lane. Input i goes in vector i of `memory`.

    Up to STREAMS numbers after those are overwritten. `lengths[first:]` gets the max norm of (point - origin) * scales.
    """
    inputs, chosen = len(draws.scales), draws.chosen[first : first + DOUBLE_LANES]
    uniforms(state, memory[: -(-inputs * DOUBLE_LANES // STREAMS) * STREAMS])
    longest, start, scales = every_double(0), 0, draws.scales
    signs = lengths[first : first + DOUBLE_LANES]
    while start < len(chosen):
        box, stop = chosen[start], start + 1
        while stop < len(chosen) and chosen[stop] == box:
            stop += 1
        # One pass moves all the lanes that share a box. Spare lanes, after the last point, go with the last box.
        signs[:] = 1
        signs[start : stop if stop < len(chosen) else DOUBLE_LANES] = -1
        own, own_longest = load(lengths, first), every_double(0)
        corner, side, origin = draws.corners[box], draws.sides[box], draws.origins[box]
        for i in range(inputs):
            share = load(memory, i * DOUBLE_LANES)
            point = multiply_add(every_double(side[i]), share, every_double(corner[i]))
            store(memory, i * DOUBLE_LANES, where_negative(own, point, share))
            gap = distance(point, every_double(origin[i]))
            own_longest = maximum(multiply_add(gap, every_double(scales[i]), every_double(0)), own_longest)
        longest, start = where_negative(own, own_longest, longest), stop
    store(lengths, first, longest)


@compiled
def _copy_points(
    draws: BoxDraws, state: Array, drawn: int, places: Array, memory: Array, points: Array
) -> int:
    """Copy the points with the rising indices `places`. Return how many are drawn; `memory` holds the last of them."""
    lengths = np.empty(len(draws.chosen) + DOUBLE_LANES)
    for n in range(len(places)):
        while drawn <= places[n]:
            draw_lanes(draws, state, drawn, memory, lengths)
            drawn += DOUBLE_LANES
        point, lane = points[n], places[n] % DOUBLE_LANES
        for i in range(len(point)):
            point[i] = memory[np.uintp(i * DOUBLE_LANES + lane)]
    return drawn
