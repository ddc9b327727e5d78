"""Extracts the input box from a VNN-LIB specification."""

import sys
from fractions import Fraction
from itertools import product
from math import inf, nextafter, prod

from frontends.data.messages import counted
from frontends.errors import InputError
from frontends.stopping import with_checkpoints
from frontends.vnnlib.formula import And, Formula, Inequality, Or, Specification, Variable

MAX_BOXES = 64
"""The most disjuncts that are expanded to see whether they all have the same input box."""

_LARGEST = Fraction(sys.float_info.max)

Box = dict[tuple[int, int], tuple[Fraction, bool]]
"""Maps (i, sign) to (b, closed), for sign * X_i < b, or <= b if closed. The smaller pair is the tighter bound."""


def input_box(specification: Specification, size: int) -> tuple[list[float], list[float]]:
    """Return the lower and upper bounds of the specification's single input box, for a model with `size` inputs.

    Constraints on outputs are ignored. Bounds are rounded outward, except that a fixed input becomes the nearest float.
    """
    name = specification.name
    check_size(name, "input", specification.input_size, size)
    boxes = _boxes(specification.formula, specification)
    inhabited = [box for box in boxes if empty_side(box) is None]
    if not inhabited:
        raise empty_error(specification, boxes)
    if len(inhabited) > 1:
        raise _several(name)
    ends = [_ends(inhabited[0], position, specification) for position in with_checkpoints(range(size))]
    return [low for low, _ in ends], [high for _, high in ends]


def check_size(name: str, side: str, declared: int, size: int) -> None:
    if declared != size:
        raise InputError(
            f"{name} declares {counted(declared, side)} but the model has {size:,}; "
            "use a file that was written for this model"
        )


def _boxes(formula: Formula, specification: Specification) -> list[Box]:
    """Return distinct boxes whose union is the formula's input region, taking all output constraints as true."""
    match formula:
        case Inequality():
            return half_space(formula, specification)
        case Or(parts):
            boxes = [box for part in parts for box in _boxes(part, specification)]
        case And(parts):
            choices = [_boxes(part, specification) for part in with_checkpoints(parts)]
            if prod(len(choice) for choice in choices) > MAX_BOXES:
                raise _several(specification.name)
            boxes = [meet(choice) for choice in product(*choices)]
    return boxes if len(boxes) < 2 else list({frozenset(box.items()): box for box in boxes}.values())


def half_space(inequality: Inequality, specification: Specification) -> list[Box]:
    """Convert an inequality to a list of input boxes: one box, unbounded if it involves outputs, or none if false."""
    if not inequality.coefficients:
        return [{}] if (inequality.bound > 0 if inequality.strict else inequality.bound >= 0) else []
    if any(variable.side == "Y" for variable in inequality.coefficients):
        return [{}]
    (variable, coefficient), *others = inequality.coefficients.items()
    if others:
        first, second = map(specification.name_of, (variable, others[0][0]))
        raise InputError(
            f"{specification.name}, line {inequality.line}: this ties {first} to {second}, so the inputs are not "
            "a box; bound each input by numbers"
        )
    side = (variable.position, 1 if coefficient > 0 else -1)
    return [{side: (inequality.bound / abs(coefficient), not inequality.strict)}]


def meet(boxes: tuple[Box, ...]) -> Box:
    common: Box = {}
    for box in with_checkpoints(boxes):
        for side, bound in box.items():
            common[side] = min(common[side], bound) if side in common else bound
    return common


def empty_side(box: Box) -> int | None:
    for (position, sign), (high, closed) in with_checkpoints(box.items()):
        if sign == 1 and (position, -1) in box:
            minus_low, also_closed = box[position, -1]
            width = high + minus_low
            if width < 0 or (width == 0 and not (closed and also_closed)):
                return position
    return None


def _ends(box: Box, position: int, specification: Specification) -> tuple[float, float]:
    name, variable = specification.name, Variable("X", position)
    for sign, end in ((-1, "lower"), (1, "upper")):
        if (position, sign) not in box:
            raise InputError(
                f"{name} gives the input {specification.name_of(variable)} no {end} bound; add one"
            )
        if abs(box[position, sign][0]) > _LARGEST:
            bound = f"the {end} bound of {specification.name_of(variable)}"
            raise InputError(f"{name}: {bound} is beyond float64; use a smaller one")
    low, high = -box[position, -1][0], box[position, 1][0]
    below, above = float(low), float(high)
    if low == high:
        return below, above
    below = below if below <= low else nextafter(below, -inf)
    above = above if above >= high else nextafter(above, inf)
    return below, above


def empty_error(specification: Specification, boxes: list[Box]) -> InputError:
    cause = "an assertion is false"
    if boxes and (position := empty_side(boxes[0])) is not None:
        cause = f"the bounds of {specification.name_of(Variable('X', position))} leave no value"
    return InputError(f"the input box of {specification.name} is empty: {cause}; correct the file")


def _several(name: str) -> InputError:
    return InputError(f"{name} allows several input boxes; put each in a file of its own")
