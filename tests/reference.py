"""Random graphs of the IR, and a slow evaluator for them that shares no code with the product.

It computes in 400-bit floats. These hold every sum and product of the tests' floats to over 300 bits more than
float64 does, so a bound that misses by one rounding fails.
"""

from functools import reduce

import mpmath
import numpy as np

from frontends.ir import (
    INPUT,
    Affine,
    Axis,
    Builder,
    Convolution,
    Dense,
    Diagonal,
    Forest,
    Gather,
    Hinge,
    Maximum,
    Product,
    Scale,
    Smooth,
    Softmax,
    Staircase,
)

mp = mpmath.mp.clone()
mp.prec = 400

SMOOTH = {
    "sigmoid": lambda t: 1 / (1 + mp.exp(-t)),
    "tanh": mp.tanh,
    "softplus": lambda t: mp.log1p(mp.exp(t)),
    "elu": lambda t: t if t >= 0 else mp.expm1(t),
    "silu": lambda t: t / (1 + mp.exp(-t)),
    "gelu": lambda t: t * mp.ncdf(t),
    "gelu_tanh": lambda t: t / (1 + mp.exp(-2 * mp.sqrt(2 / mp.pi) * (t + mp.mpf("0.044715") * t**3))),
    "mish": lambda t: t * mp.tanh(mp.log1p(mp.exp(t))),
    "softsign": lambda t: t / (1 + abs(t)),
    "atan": mp.atan,
    "erf": mp.erf,
    "exp": mp.exp,
    "log": mp.log,
    "sin": mp.sin,
    "cos": mp.cos,
    "guard": lambda t: 0 * t,
}
STAIRS = {"floor": mp.floor, "round": mp.nint, "step": lambda t: mp.mpf(t > 0)}
POWERS = {"square": 2.0, "cube": 3.0, "sqrt": 0.5, "rsqrt": -0.5, "reciprocal": -1.0, "power": 1.25}
PRODUCTS = {
    "product": (4, 1, 1, 1),
    "matrix_product": (1, 2, 2, 2),
    "dot": (2, 1, 2, 1),
    "outer": (2, 2, 1, 2),
}
PIECEWISE_LINEAR = ("relu", "hinge", "maximum", "residual", "quotient")
ACTIVATIONS = ("sigmoid", "tanh", "softplus", "elu", "silu", "gelu", "gelu_tanh", "mish", "softsign", "atan")
WITH_SECTORS = (*PIECEWISE_LINEAR, "convolution", "root", "softmax", "log_softmax", *ACTIVATIONS, "erf")
"""The kinds of layer whose slopes are bounded everywhere, as the semidefinite bound needs."""
CONTINUOUS = (*WITH_SECTORS, "exp", "log", "sin", "cos", "guard", *POWERS, *PRODUCTS)
ALL_KINDS = (*CONTINUOUS, *STAIRS, "trees")


def precise(values):
    return np.frompyfunc(mp.mpf, 1, 1)(np.asarray(values, dtype=float))


def evaluate(graph, point):
    """The outputs at one point."""
    return every_value(graph, point)[-1]


def every_value(graph, point):
    values = [precise(point)]
    for step in graph.steps:
        values.append(np.array(_node(step.node, *(values[source] for source in step.sources)), dtype=object))
    return values


def length(vector, norm):
    sizes = [abs(entry) for entry in vector]
    return {"inf": max(sizes), "1": sum(sizes), "2": mp.sqrt(sum(size**2 for size in sizes))}[norm]


def assert_encloses(interval, values):
    for lower, value, upper in zip(interval.lower.tolist(), values, interval.upper.tolist(), strict=True):
        assert lower <= value <= upper


def _product(vector, matrix):
    return np.array([mp.fdot(vector[column != 0], column[column != 0].tolist()) for column in matrix.T])


def _leaf(forest, at, point):
    while not forest.is_leaf[at]:
        value, limit = point[forest.features[at]], forest.thresholds[at]
        at = forest.children[at, int(value >= limit if forest.strict[at] else value > limit)]
    return at


def random_forest(rng, inputs, trees=2, width=2, depth=2):
    """Full trees. Node n has the children 2n + trees and the next."""
    inner, count = trees * (2**depth - 1), trees * (2 ** (depth + 1) - 1)
    nodes = np.arange(count)[:, None]
    children = np.where(nodes < inner, 2 * nodes + trees + [0, 1], nodes)
    tests = rng.integers(inputs, size=count), rng.normal(size=count), rng.random(count) < 0.5
    return Forest(trees, *tests, children, rng.normal(size=(count, width)))


def _node(node, *sources):
    t = sources[0]
    match node:
        case Affine():
            # An operator's columns are its images of the unit vectors, which it computes without rounding.
            terms = (_product(s, op(np.eye(len(s)))) for op, s in zip(node.operators, sources, strict=True))
            return reduce(np.add, terms, precise(node.bias))
        case Scale(variance=None):
            return t * precise(node.numerator) / precise(node.denominator)
        case Scale():
            roots = [mp.sqrt(v + node.epsilon) for v in precise(node.variance)]
            return t * precise(node.numerator) / precise(node.denominator) / roots
        case Hinge():
            pieces = zip(t, precise(node.knot), precise(node.below), precise(node.above), strict=True)
            return [knot + (below if v < knot else above) * (v - knot) for v, knot, below, above in pieces]
        case Maximum():
            return [max(t[group]) for group in node.groups]
        case Smooth(exponent=None):
            return [SMOOTH[node.function](v) for v in t]
        case Smooth():
            return [v ** mp.mpf(node.exponent) for v in t]
        case Staircase():
            return [STAIRS[node.function](v) for v in t]
        case Forest():
            return [
                mp.mpf(value) for root in range(node.trees) for value in node.values[_leaf(node, root, t)]
            ]
        case Product(blocks, rows, inner, columns):
            return (t.reshape(blocks, rows, inner) @ sources[1].reshape(blocks, inner, columns)).ravel()
        case Softmax():
            groups = t.reshape(-1, node.width)
            logs = [-mp.log(sum(mp.exp(other - v) for other in group)) for group in groups for v in group]
            return logs if node.log else [mp.exp(v) for v in logs]


def random_graph(rng, kinds, *, inputs=3, width=4, outputs=2):
    """A dense layer before each of the kinds, and one after the last. Some have large biases that cancel."""
    builder = Builder((inputs,))

    def dense(source, size):
        weights = rng.normal(size=(size, builder.size(source))) * 10.0 ** rng.choice([0, 0, 0, -3, 1])
        value = builder.add(Affine((Dense(weights),), rng.normal(size=size) / 2), source)
        if rng.random() < 0.3:
            offset = rng.normal(size=size) * 1e6
            for bias in (offset, -offset):
                value = builder.add(Affine((Diagonal(np.ones(size)),), bias), value)
        return value

    def layer(kind, source):
        shifted = rng.random(width) < 0.5
        flips = rng.integers(2, size=width).astype(float)
        if kind == "residual":
            bent = builder.add(Hinge.relu(width), source)
            operators = (Gather.of(rng.permutation(width)), Diagonal(rng.normal(size=width)))
            return builder.add(Affine(operators, np.zeros(width)), bent, source)
        if kind in PRODUCTS:
            return builder.add(Product(*PRODUCTS[kind]), source, dense(INPUT, width))
        if kind in STAIRS:
            return builder.add(Staircase(kind, width), source)
        if kind == "trees":
            return builder.add(random_forest(rng, width), source)
        if kind == "exp":  # its argument is kept small, so that nothing overflows
            source = builder.add(Smooth("tanh", width), source)
            source = builder.add(Affine((Diagonal(rng.normal(size=width) * 2),), np.zeros(width)), source)
        if kind in ("log", "sqrt", "rsqrt", "reciprocal", "power"):  # its argument is kept in its domain
            signs = np.where(shifted & (kind == "reciprocal"), -1.0, 1.0)
            source = builder.add(Hinge(np.zeros(width), -np.ones(width), np.ones(width)), source)
            source = builder.add(Affine((Diagonal(signs),), signs * rng.uniform(0.1, 1, width)), source)
        if kind in POWERS:
            return builder.add(Smooth("power", width, POWERS[kind]), source)
        nodes = {
            "relu": Hinge.relu(width),
            "hinge": Hinge(
                np.where(shifted, rng.normal(size=width), 0.0),
                np.where(shifted, flips, rng.normal(size=width)),
                np.where(shifted, 1 - flips, 1.0),
            ),
            "maximum": Maximum(rng.integers(width, size=(3, 3))),
            "quotient": Scale(rng.normal(size=width), rng.uniform(0.3, 3, width)),
            "root": Scale(rng.normal(size=width), np.ones(width), rng.uniform(0.1, 2, width), 1e-5),
            "convolution": Affine(
                (Convolution(rng.normal(size=(1, 1, 2)), (Axis(width, 2, before=1),)),), np.zeros(width)
            ),
            "softmax": Softmax(width, int(rng.choice([width, width // 2]))),
            "log_softmax": Softmax(width, width, log=True),
        }
        return builder.add(nodes.get(kind) or Smooth(kind, width), source)

    value = INPUT
    for kind in kinds:
        value = layer(kind, dense(value, width))
    return builder.graph(dense(value, outputs))


def random_image_graph(rng, side=12, inputs=None):
    """Three convolutions of any geometry, with ReLUs, a residual connection and a pool, and then a dense layer.

    Given a number of inputs, a dense layer makes the image from those.
    """
    shape = 1, 2, side, side + 1
    builder, image = Builder(shape if inputs is None else (inputs,)), INPUT
    if inputs is not None:
        painter = Dense(rng.normal(size=(np.prod(shape), inputs)))
        image = builder.add(Affine((painter,), rng.normal(size=painter.size)), INPUT, shape=shape)

    def convolution(source, filters, *, same=False):
        _, channels, *extent = builder.shape(source)
        groups, window, options = (
            rng.choice([1, 2]),
            rng.integers(1, 4, 2),
            rng.integers([1, 1, 0, 0], 3, (2, 4)),
        )
        if same:
            options = [(1, 1, size // 2, (size - 1) // 2) for size in window]
        axes = tuple(
            Axis(*map(int, (n, size, *each))) for n, size, each in zip(extent, window, options, strict=True)
        )
        operator = Convolution(rng.normal(size=(filters, channels // groups, *window)) / 2, axes, int(groups))
        return builder.add(Affine((operator,), rng.normal(size=operator.size) / 4), source)

    def relu(source):
        return builder.add(Hinge.relu(builder.size(source)), source)

    first = relu(convolution(image, 2))
    second, one = relu(convolution(first, 2, same=True)), Diagonal(np.ones(builder.size(first)))
    total = builder.add(Affine((one, one), np.zeros(one.size)), first, second)
    _, channels, rows, columns = builder.shape(total)
    cells = np.arange(one.size).reshape(channels, rows, columns)[:, :, : columns // 2 * 2].reshape(-1, 2)
    pool = Maximum(cells) if rng.random() < 0.5 else Affine((Gather.of(cells),), np.zeros(len(cells)))
    last = relu(convolution(builder.add(pool, total, shape=(1, channels, rows, columns // 2)), 2, same=True))
    return builder.graph(
        builder.add(Affine((Dense(rng.normal(size=(2, builder.size(last)))),), np.zeros(2)), last)
    )


def points_in(rng, box, count):
    """Points of a box, with many coordinates on its faces. An infinite side is followed a little way out."""
    lower = np.where(np.isinf(box.lower), np.minimum(box.upper, 0) - 20, box.lower)
    upper = np.where(np.isinf(box.upper), np.maximum(box.lower, 0) + 20, box.upper)
    inside = np.clip(rng.uniform(lower, upper, (count, len(box))), lower, upper)
    return np.choose(rng.integers(3, size=inside.shape), [lower, inside, upper])
