"""Lists a network's linear regions on a box of few inputs, and finds those steeper than the Lipschitz bound k.

A region is kept as its vertices, each with a bit mask of the facets that it lies on, so a cut needs no linear program.
Three things make that sound in floating point:

- A neuron's hyperplane is known only up to an error, so each of its half-spaces is widened by at least that much. The
  regions overlap a little, and every point lies in a region that has its pattern of signs.
- A half-space is widened further until no vertex is too near its boundary to classify. So each polytope stays simple,
  and its masks are those of the exact polytope with the same floating-point facets.
- Each vertex carries a bound on its distance from the exact one, its *fuzz*.

Coordinates are local: the box is [-1, 1] on each axis.
"""

from typing import NamedTuple

import numpy as np

from domains.norms import Norm
from domains.rounding import TINY, Array, gamma
from verifier.engine.kernels.compiler import HUGE, NORMS, compiled

MOST_INPUTS = 8
MOST_CASES = 40

_MOST_OUTPUTS = 64
_MOST_VERTICES = 1024
_MOST_FUZZ = 1e-4
_SQUARINGS = 16
# No sum here has more than MOST_INPUTS + MOST_CASES + 4 terms, or four times the size assumed.
_SLACK = gamma(256)


class Folds(NamedTuple):
    """For each box, the network reduced to its unstable ReLUs. `cases` counts those ReLUs.

    Row j of `forms` has the coefficients of ReLU j's argument over (1, the inputs, the ReLUs before it), and the
    outputs' rows follow. `errors[j]` has two bounds on row j's rounding error: in its value, and in its change between
    inputs at distance 1. Both allow for the rounding of one more sum of the row's terms.
    """

    cases: Array
    forms: Array
    errors: Array


class Steep(NamedTuple):
    """For each box, a bound on the network's slope, and where the linear regions above the Lipschitz bound may lie."""

    bound: Array
    """An upper bound on the slope in the box. It is infinite if the regions could not all be listed."""
    lower: Array
    upper: Array
    """With `lower`, a box around the linear regions that may be steeper than k."""
    point: Array
    """A point in the steepest linear region, if that may be steeper than k."""
    jacobian: Array
    """The Jacobian at `point`, times the scales of the inputs."""


def most_listable(inputs: int, outputs: int) -> int:
    """Return how many unstable ReLUs a box may have for listing its linear regions to be cheaper than splitting it.

    A box at this limit has some hundreds of regions.
    """
    return min(MOST_CASES, 70 // inputs) if inputs <= MOST_INPUTS and outputs <= _MOST_OUTPUTS else 0


def steep_regions(
    folds: Folds, centres: Array, reaches: Array, scales: Array, norm: Norm, k: float, most_work: int
) -> tuple[Steep, int]:
    """Find linear regions with slope above `k`, in up to `most_work` multiply-adds per box. Also return the cost."""
    boxes, inputs = centres.shape
    outputs = folds.forms.shape[1] - (folds.forms.shape[2] - 1 - inputs)
    lower, upper, point = np.zeros((3, boxes, inputs))
    steep = Steep(np.zeros(boxes), lower, upper, point, np.zeros((boxes, outputs, inputs)))
    levels = MOST_CASES + 1
    scratch = _Scratch(
        points=np.empty((levels, inputs, _MOST_VERTICES)),
        masks=np.empty((levels, _MOST_VERTICES), dtype=np.int64),
        fuzz=np.empty((levels, _MOST_VERTICES)),
        shapes=np.empty((levels, 2)),
        values=np.empty((levels + 1, _MOST_VERTICES)),
        outside=np.empty(_MOST_VERTICES, dtype=np.int64),
        local=np.empty((levels + outputs, 2 * inputs + 3)),
        forms=np.empty((levels + outputs, 2 * inputs + 3)),
        extremes=np.empty((levels, 3)),
        path=np.empty((levels, 3), dtype=np.int64),
        on=np.empty(levels, dtype=np.int64),
        grams=np.empty((2, inputs, inputs)),
    )
    arrays = (*folds, centres, reaches, scales)
    cases, forms, errors, centres, reaches, scales = (np.array(array, order="C") for array in arrays)
    question = (scales, NORMS[norm], float(k), int(most_work))
    return steep, int(_search_boxes(cases, forms, errors, centres, reaches, *question, scratch, *steep))


class _Scratch(NamedTuple):
    """Scratch arrays for listing regions. *Level* counts the ReLUs fixed so far, and *depth* those that made a cut."""

    points: Array  # (depth, axis, vertex)
    masks: Array  # (depth, vertex)
    fuzz: Array  # (depth, vertex)
    shapes: Array  # (depth, 2): the number of vertices, and their largest fuzz
    values: Array  # (level, vertex): the ReLU's argument at each vertex; the last row is spare
    outside: Array  # the vertices that a cut removes
    local: Array  # (row, lane): the part of each form that does not depend on the ReLUs
    forms: Array  # (row, lane): each form under the signs chosen so far
    extremes: Array  # (level, 3): the least and greatest of `values`, and the size of the form
    path: Array  # (level, 3): its depth, how many sides have been tried, and how many ReLUs before it are on
    on: Array  # those ReLUs
    grams: Array


# The lanes of a form: its two errors, its constant, its coefficients, and then its gradient times the scales.
_VALUE_ERROR, _DIFFERENCE_ERROR, _CONSTANT, _COEFFICIENTS = range(4)
_DEPTH, _TRIED, _ON = range(3)


@compiled
def _search_boxes(
    cases: Array,
    forms: Array,
    errors: Array,
    centres: Array,
    reaches: Array,
    scales: Array,
    norm: int,
    k: float,
    most_work: int,
    scratch: _Scratch,
    bound: Array,
    lower: Array,
    upper: Array,
    point: Array,
    jacobian: Array,
) -> int:
    inputs, outputs, work = len(scales), jacobian.shape[1], 0
    for corner in range(1 << inputs):
        scratch.masks[0, corner], scratch.fuzz[0, corner] = 0, 0.0
        for i in range(inputs):
            high = corner >> i & 1
            scratch.points[0, i, corner] = 2.0 * high - 1
            scratch.masks[0, corner] |= 1 << 2 * i + high
    scratch.shapes[0, 0], scratch.shapes[0, 1] = 1 << inputs, 0.0
    for box in range(len(cases)):
        centre, reach, local = centres[box], reaches[box], scratch.local
        for row in range(cases[box] + outputs):
            local[row, _VALUE_ERROR], local[row, _DIFFERENCE_ERROR] = errors[box, row, 0], errors[box, row, 1]
            local[row, _CONSTANT] = forms[box, row, 0]
            for i in range(inputs):
                coefficient = forms[box, row, 1 + i]
                local[row, _CONSTANT] += coefficient * centre[i]
                local[row, _COEFFICIENTS + i] = coefficient * reach[i]
                local[row, _COEFFICIENTS + inputs + i] = coefficient * scales[i]
        for i in range(inputs):
            lower[box, i], upper[box, i] = 1.0, -1.0
        found = lower[box], upper[box], point[box], jacobian[box]
        bound[box], spent = _search(cases[box], forms[box], norm, k, most_work, scratch, *found)
        work += spent
        for i in range(inputs):
            margin = _SLACK * (abs(centre[i]) + reach[i]) + TINY
            lower[box, i] = centre[i] + reach[i] * lower[box, i] - margin
            upper[box, i] = centre[i] + reach[i] * upper[box, i] + margin
            point[box, i] = centre[i] + reach[i] * point[box, i]
    return work


@compiled
def _search(
    cases: int,
    weights: Array,
    norm: int,
    k: float,
    most_work: int,
    scratch: _Scratch,
    lower: Array,
    upper: Array,
    point: Array,
    jacobian: Array,
) -> tuple[float, int]:
    """Enumerate a box's linear regions depth first. Return a bound on their slopes, and the multiply-adds used."""
    points, masks, fuzz, shapes, values, outside, local, forms, extremes, path, on, grams = scratch
    outputs, inputs = jacobian.shape
    level, work, bound = 0, 0, 0.0
    path[0, _DEPTH] = path[0, _TRIED] = path[0, _ON] = 0
    while level >= 0:
        depth, tried, live = path[level, _DEPTH], path[level, _TRIED], path[level, _ON]
        count, blur = int(shapes[depth, 0]), shapes[depth, 1]
        if level == cases:
            for row in range(cases, cases + outputs):
                _substitute(row, weights, local, forms, on, live)
            gain = _gain(forms, cases, outputs, inputs, norm, k, grams)
            if not gain < np.inf:
                return np.inf, work
            if gain > k:
                for i in range(inputs):
                    total = 0.0
                    for v in range(count):
                        lower[i] = min(lower[i], points[depth, i, v] - blur)
                        upper[i] = max(upper[i], points[depth, i, v] + blur)
                        total += points[depth, i, v]
                    if gain > bound:
                        point[i] = total / count
                        for output in range(outputs):
                            jacobian[output, i] = forms[cases + output, _COEFFICIENTS + inputs + i]
            bound = max(bound, gain)
            work += 32 * outputs * (live + 4)
            level -= 1
            continue
        if tried == 2:
            level -= 1
            continue
        if tried == 0:
            size = _substitute(level, weights, local, forms, on, live)
            work += 32 * (live + 4) + inputs * count
            if not size < HUGE or work > most_work:
                return np.inf, work
            for v in range(count):
                values[level, v] = forms[level, _CONSTANT]
            for i in range(inputs):
                coefficient = forms[level, _COEFFICIENTS + i]
                for v in range(count):
                    values[level, v] += coefficient * points[depth, i, v]
            least = greatest = values[level, 0]
            for v in range(1, count):
                least, greatest = min(least, values[level, v]), max(greatest, values[level, v])
            extremes[level, 0], extremes[level, 1], extremes[level, 2] = least, greatest, size
        path[level, _TRIED] += 1
        sign = 1.0 if tried == 0 else -1.0
        ends = sign * extremes[level, 0], sign * extremes[level, 1]
        error, doubt = forms[level, _VALUE_ERROR], (blur + _SLACK) * extremes[level, 2]
        if max(ends) + error < -doubt:
            continue
        if min(ends) + error < -doubt:  # to leave a cut out is always sound
            _sides(values, level, count, sign, error, doubt)
            if not _cut(points, masks, fuzz, shapes, values, outside, depth, extremes[level, 2]):
                return np.inf, work
            work += count * (count + 64)
            depth += 1
            if shapes[depth, 0] == 0:
                continue
        on[live] = level
        level += 1
        path[level, _DEPTH], path[level, _TRIED], path[level, _ON] = depth, 0, live + (tried == 0)
    return bound, work


@compiled
def _substitute(row: int, weights: Array, local: Array, forms: Array, on: Array, live: int) -> float:
    """Write a neuron into `forms[row]` as an affine function of the inputs, if only the ReLUs `on[:live]` are active.

    Returns a bound on the function's magnitude on the box.
    """
    lanes = forms.shape[1]
    inputs = (lanes - _COEFFICIENTS) // 2
    for lane in range(lanes):
        forms[row, lane] = local[row, lane]
    for place in range(live):
        source = on[place]
        weight = weights[row, 1 + inputs + source]
        forms[row, _VALUE_ERROR] += abs(weight) * forms[source, _VALUE_ERROR]
        forms[row, _DIFFERENCE_ERROR] += abs(weight) * forms[source, _DIFFERENCE_ERROR]
        for lane in range(_CONSTANT, lanes):
            forms[row, lane] += weight * forms[source, lane]
    size, steepness = abs(forms[row, _CONSTANT]), 0.0
    for i in range(inputs):
        size += abs(forms[row, _COEFFICIENTS + i])
        steepness += abs(forms[row, _COEFFICIENTS + inputs + i])
    # The rounding of each later sum that reads this form is paid for here.
    forms[row, _VALUE_ERROR] = (1 + _SLACK) * forms[row, _VALUE_ERROR] + _SLACK * size + TINY
    forms[row, _DIFFERENCE_ERROR] = (1 + _SLACK) * forms[row, _DIFFERENCE_ERROR] + _SLACK * steepness + TINY
    return float(size + forms[row, _VALUE_ERROR])


@compiled
def _sides(values: Array, level: int, count: int, sign: float, shift: float, doubt: float) -> None:
    """Put each vertex's signed height over a hyperplane in `values[-1]`. Shift it until all |heights| > `doubt`."""
    clear = False
    while not clear:
        clear = True
        for v in range(count):
            side = sign * values[level, v] + shift
            values[-1, v] = side
            clear &= abs(side) > doubt
        shift += 2.5 * doubt


@compiled
def _cut(
    points: Array,
    masks: Array,
    fuzz: Array,
    shapes: Array,
    values: Array,
    outside: Array,
    depth: int,
    size: float,
) -> bool:
    """Keep the part of a polytope where the heights `values[-1]` are >= 0. False if it is too complex or imprecise."""
    inputs, count, sides, child = points.shape[1], int(shapes[depth, 0]), len(values) - 1, depth + 1
    removed = made = 0
    for v in range(count):
        outside[removed] = v
        removed += values[sides, v] < 0
    blur = 0.0
    for a in range(count):
        if values[sides, a] < 0:
            continue
        if made + 1 + inputs > _MOST_VERTICES:
            return False
        mask = masks[depth, a]
        masks[child, made], fuzz[child, made] = mask, fuzz[depth, a]
        blur = max(blur, fuzz[depth, a])
        for i in range(inputs):
            points[child, i, made] = points[depth, i, a]
        made += 1
        for place in range(removed):
            b = outside[place]
            lost = mask & ~masks[depth, b]
            if lost & (lost - 1):  # the ends of an edge of a simple polytope share all their facets but one
                continue
            drop = values[sides, a] - values[sides, b]
            share, longest = values[sides, a] / drop, 0.0
            for i in range(inputs):
                along = points[depth, i, b] - points[depth, i, a]
                points[child, i, made] = points[depth, i, a] + share * along
                longest = max(longest, abs(along))
            # The share errs by at most the larger error of the two values, over the drop.
            inherited = max(fuzz[depth, a], fuzz[depth, b]) + _SLACK
            fuzz[child, made] = (1 + _SLACK) * inherited * (1 + longest * size / drop)
            masks[child, made] = mask & masks[depth, b] | 1 << 2 * inputs + depth
            blur = max(blur, fuzz[child, made])
            made += 1
    shapes[child, 0], shapes[child, 1] = made, blur
    return blur < _MOST_FUZZ


@compiled
def _gain(forms: Array, first: int, outputs: int, inputs: int, norm: int, k: float, grams: Array) -> float:
    """Bound the operator norm of the outputs' Jacobian. A result below the Lipschitz bound `k` need not be tight."""
    gradient = _COEFFICIENTS + inputs
    error = largest = everything = 0.0
    for row in range(first, first + outputs):
        error += forms[row, _DIFFERENCE_ERROR]
        total = 0.0
        for i in range(inputs):
            total += abs(forms[row, gradient + i])
        largest, everything = max(largest, total), everything + total
    if not everything + error < HUGE:
        return np.inf
    if norm == 1:
        largest = 0.0
        for i in range(inputs):
            total = 0.0
            for row in range(first, first + outputs):
                total += abs(forms[row, gradient + i])
            largest = max(largest, total)
    elif norm == 2:
        for i in range(inputs):
            for j in range(i + 1):
                total = 0.0
                for row in range(first, first + outputs):
                    total += forms[row, gradient + i] * forms[row, gradient + j]
                grams[0, i, j] = grams[0, j, i] = total
        largest = np.sqrt(_largest_eigenvalue(grams, 0.99 * k * k) + TINY * TINY)
    return (1 + _SLACK * MOST_INPUTS**2) * (largest + error)


@compiled
def _largest_eigenvalue(grams: Array, enough: float) -> float:
    """Bound the top eigenvalue of the symmetric G = `grams[0]`, up to rounding, by squaring G repeatedly.

    It stops early once the bound is at most `enough`. This is sound since |G|^2 = |G G|, no norm is below the spectral
    one, and a rounded square errs by at most n gamma |G|^2.
    """
    size, bound, power = grams.shape[1], 1.0, 1.0
    for turn in range(_SQUARINGS):
        now, scale = turn % 2, 0.0
        for i in range(size):
            total = 0.0
            for j in range(size):
                total += abs(grams[now, i, j])
            scale = max(scale, total)
        bound *= scale**power
        if bound <= enough or scale < TINY:
            break
        for i in range(size):
            for j in range(size):
                grams[now, i, j] /= scale
        for i in range(size):
            for j in range(i + 1):
                total = 0.0
                for m in range(size):
                    total += grams[now, i, m] * grams[now, m, j]
                grams[1 - now, i, j] = grams[1 - now, j, i] = total
        power /= 2
    return bound
