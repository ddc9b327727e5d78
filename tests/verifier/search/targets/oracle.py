"""Small ReLU networks in z3, written down directly. It shares no code with the product."""

from fractions import Fraction
from itertools import pairwise

import z3
from onnx import numpy_helper

from tests.models import chain


def coarse_model(rng, widths):
    """Its weights are multiples of 1/8, which keeps z3 quick and makes ties likely."""
    layers = []
    for before, after in pairwise(widths):
        weights = (8 * rng.normal(size=(after, before))).round() / 8
        layers += [(weights, -weights @ rng.integers(1, 8, before) / 8), "Relu"]
    return chain(*layers[:-1])


def outputs_of(model, inputs):
    stored, values = {one.name: numpy_helper.to_array(one) for one in model.graph.initializer}, list(inputs)
    for node in model.graph.node:
        if node.op_type == "Relu":
            values = [z3.If(value > 0, value, 0) for value in values]
        else:
            rows = zip(*(stored[name].tolist() for name in node.input[1:]), strict=True)
            values = [
                number(b) + z3.Sum([number(w) * v for w, v in zip(row, values, strict=True)])
                for row, b in rows
            ]
    return values


def number(value):
    return z3.RealVal(str(Fraction(value)))


def is_possible(*claims):
    solver = z3.Solver()
    solver.add(*claims)
    return {"sat": True, "unsat": False}[str(solver.check())]


def is_unsafe(model, path, inputs, point=None):
    """Whether any input, or this one, meets the file's assertions as z3 itself reads them."""
    x = [z3.Real(f"X_{i}") for i in range(inputs)]
    wiring = [z3.Real(f"Y_{i}") == y for i, y in enumerate(outputs_of(model, x))]
    pinned = [] if point is None else [a == number(b) for a, b in zip(x, point, strict=True)]
    return is_possible(*z3.parse_smt2_file(str(path)), *wiring, *pinned)
