"""No execution of a file, simulated or in onnxruntime, leaves the bounds of any analysis that allows for rounding."""

import numpy as np
import pytest
from scipy import special

from domains.interval import Interval
from domains.zonotope import Zonotope
from frontends.ir.rectify import rectified, with_relus
from frontends.onnx import read_network
from frontends.onnx.runtime_errors import SMOOTH_ERRORS, Format, softmax_roundings
from tests.executions import Execution
from tests.frontends.onnx.models import build, session_of
from verifier.engine.crown.bounds import Crown
from verifier.engine.crown.forward import Forward
from verifier.engine.crown.inputs import Boxes
from verifier.engine.crown.output_bounds import output_bounds
from verifier.engine.drift import drift, executions
from verifier.engine.exact.rational import RationalGraph
from verifier.engine.ibp import VALUES, enclose
from verifier.engine.kernels.bounds import Kernel
from verifier.engine.kernels.lowering import fits_kernel, lowered
from verifier.engine.rounding_errors import error_on, with_error
from verifier.engine.zonotopes import Twin, propagate

TYPES = {"float32": "float", "float16": "float16"}
KINKS = ["Relu({})", "Relu({})", "LeakyRelu<alpha=0.3>({})", "Abs({})", "Clip({}, low, high)"]
CURVES = ["Tanh({})", "Sigmoid({})"]


def typed(body, dtype, shape, **constants):
    stored = {name: np.asarray(value, dtype) for name, value in constants.items()}
    return build(body, f"{TYPES[dtype]}{list(shape)} x", f"{TYPES[dtype]} y", **stored)


def random_model(rng, dtype, *, curved):
    """A few layers with offsets that cancel, weights of mixed sizes, normalisations and skip connections."""
    lines, constants, width = [], {"low": -0.7, "high": 1.3}, 6
    large = 2.0 ** (5 if dtype == "float16" else 14)

    def add(call, *values):
        names = [f"c{len(constants) + i}" for i in range(len(values))]
        constants.update(zip(names, values, strict=True))
        lines.append(f"t{len(lines)} = " + call.format(f"t{len(lines) - 1}" if lines else "x", *names))
        return f"t{len(lines) - 1}"

    def mixed(*shape):
        return rng.standard_normal(shape) * rng.choice([1, 1, 0.1, 1e-3, 1e-6], shape)

    def normalise():
        add(
            "BatchNormalization({}, {}, {}, {}, {})",
            *rng.standard_normal((3, width)),
            rng.uniform(0.2, 2, width),
        )

    shape = (1, 1, 3, 3) if rng.random() < 0.3 else (1, 3)
    if len(shape) == 4:
        add("Conv({}, {}, {})", mixed(width, 1, 2, 2), mixed(width))
        normalise()
        add("GlobalMaxPool({})")
        add("Flatten({})")
    else:
        add("Gemm({}, {}, {})", mixed(3, width), mixed(width))
    for _ in range(rng.integers(1, 4)):
        before = add(rng.choice(KINKS + CURVES * curved))
        add("MatMul({}, {})", mixed(width, width))
        offset = large * rng.uniform(0.5, 1, width)
        for kind in rng.choice(8, 2):
            if kind == 0:
                add("Add({}, {})", offset)
                add("Sub({}, {})", offset)
            elif kind == 1:
                normalise()
            elif kind < 5:
                add(("Add", "Mul", "Div")[kind - 2] + "({}, {})", rng.uniform(0.5, 2, width))
            else:
                add(("Add", "Max", "Mul" if curved else "Sub")[kind - 5] + f"({{}}, {before})")
    add(rng.choice(["Softmax({})", "Relu({})"] if curved else KINKS))
    lines[-1] = "y =" + lines[-1].partition("=")[2]
    used = {name: value for name, value in constants.items() if name[0] == "c" or "Clip" in str(lines)}
    return typed("\n".join(lines), dtype, shape, **used), shape


def bounds_of(network, box, points):
    """Yield each analysis's name, and its bounds on every execution at the points of the box."""
    graph, boxes = network._deployment.graph, box[None]
    centre, reach = boxes.centred()
    local, size = (points - centre) / np.where(reach > 0, reach, 1), graph.output_size

    def linear(found):
        sides = np.maximum(found.constant[0] + local @ found.slopes[0].T - 1e-13, found.least[0])
        return Interval(sides[:, :size], -sides[:, size:])

    yield "intervals", enclose(graph, boxes)
    yield "error at points", Interval.around(*with_error(graph, points))
    yield "error on the box", Interval.around(graph(points), error_on(graph, box))
    yield "executions", executions(with_relus(graph), points)
    yield "zonotopes", propagate(graph, Twin(*[Zonotope.of_box(boxes, 64) for _ in range(2)])).value.bounds
    yield "drift", Interval.around(network._graph(points), drift(graph, boxes, 64))
    crown = Crown(with_relus(graph), Boxes(boxes))
    ahead = Forward(crown.graph, boxes, map)
    for value, known in enumerate(crown.graph.values(boxes, VALUES)):
        with np.errstate(all="ignore"):
            ahead.advance(value, known)
    yield "zonotope ahead of CROWN", known
    sum(crown.build())
    yield "CROWN", linear(output_bounds(crown))
    if (relus := rectified(graph)) is not None and fits_kernel(relus):
        kernel = Kernel(lowered(relus, with_noise=True), graph.input_size)
        yield "kernel", linear(kernel.lower_bounds(centre, reach)[0])


def assert_within(network, box, points, results):
    """Return the widths of the bounds, by analysis."""
    widths = {}
    for name, bounds in bounds_of(network, box, points):
        assert (bounds.contains(results) | np.isinf(bounds.magnitude)).all(), name
        widths[name] = (bounds.upper - bounds.lower).max()
    return widths


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 30))])
@pytest.mark.parametrize("curved", [False, True])
@pytest.mark.parametrize("dtype", TYPES)
def test_random_orders_of_summation_stay_within_the_bounds(dtype, curved, seed):
    rng = np.random.default_rng([seed, curved, len(TYPES[dtype])])
    model, shape = random_model(rng, dtype, curved=curved)
    network = read_network(model)
    for reach in (0, 1e-5, 0.3):
        centre = rng.standard_normal(network.input_size)
        box = Interval(centre - reach, centre + reach)
        points = rng.uniform(box.lower, box.upper, (3, len(centre)))
        runs = [[Execution(model, dtype, rng)(x.reshape(shape)) for x in points] for _ in range(6)]
        widths = assert_within(network, box, points, np.array([*runs, network._runtime.run(points)]))
        assert dtype == "float16" or np.isfinite(widths["executions"])


BLOCKS = [
    "h = LayerNormalization(s, g, g) y = HardSwish(h)",
    "t = Transpose(s) p = MatMul(t, s) q = MatMul(s, p) y = Add(q, g)",
    "c = Greater(s, g) f = Floor(s) n = Sin(s) y = Where(c, f, n)",
    "a = Abs(s) d = Add(a, one) y = Div(s, d)",
]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("dtype", TYPES)
def test_random_executions_of_other_blocks_stay_within_the_bounds(dtype, block, seed):
    rng = np.random.default_rng(seed)
    constants = {"w": rng.standard_normal((3, 5)), "g": rng.standard_normal(5), "b": np.full(5, 2.0**seed)}
    model = typed(f"s = Gemm(x, w, b) {block}", dtype, (1, 3), **constants, one=1)
    network, centre = read_network(model), rng.standard_normal(3)
    box = Interval(centre - 1e-6, centre + 1e-6)
    points = rng.uniform(box.lower, box.upper, (2, 3))
    runs = [[Execution(model, dtype, rng)(x[None]) for x in points] for _ in range(6)]
    widths = assert_within(network, box, points, np.array([*runs, network._runtime.run(points)]))
    assert dtype == "float16" or np.isfinite(widths["executions"])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("gain", [4, -4])
def test_the_worst_order_takes_up_most_of_the_bound(dtype, gain):
    """Each small term is lost if the large one comes first, and a later layer that is on passes the loss on."""
    count, unit = 60, np.finfo(dtype).eps / 2
    first = np.array([[64.0]] + [[64 * unit * 0.99]] * (count - 1))
    body = "s = MatMul(x, first) h = Relu(s) t = Gemm(h, gain, bias) g = Relu(t) y = Mul(g, two)"
    model = typed(body, dtype, (1, count), first=first, gain=[[gain]], bias=[300 * (gain < 0)], two=2)
    network, point, rng = read_network(model), np.ones((1, count)), np.random.default_rng(0)
    runs = np.array([[Execution(model, dtype, rng)(point)] for _ in range(40)])
    widths = assert_within(network, Interval.point(point[0]), point, runs)
    assert ("kernel" in widths) == (dtype == "float32")
    assert max(widths.values()) / 2 < 1.6 * np.abs(runs - network(point)).max()


def test_errors_that_cancel_are_not_added_up():
    """The error of the first sum reaches the output twice, with opposite signs."""
    body = "s = MatMul(x, a) h = Relu(s) t = MatMul(h, b) g = Relu(t) y = MatMul(g, c)"
    model = typed(body, "float32", (1, 500), a=np.ones((500, 1)), b=[[1, 1]], c=[[1], [-1]])
    network, point = read_network(model), np.ones((1, 500))
    widths = assert_within(network, Interval.point(point[0]), point, network._runtime.run(point))
    assert max(widths["kernel"], widths["CROWN"], widths["executions"]) < widths["intervals"] / 50


@pytest.mark.parametrize("hide", ["Tanh(h)", "Clip(h, low, high)", "Relu(h)", "Mul(h, zero)"])
@pytest.mark.parametrize(("dtype", "large"), [("float32", 1e30), ("float16", 300)])
def test_an_overflow_leaves_no_bound_whatever_follows_it(dtype, large, hide):
    body = f"p = Mul(x, large) q = Mul(p, large) r = Abs(q) h = Neg(r) y = {hide}"
    network = read_network(typed(body, dtype, (1, 1), large=large, low=-1, high=1, zero=0))
    for name, bounds in bounds_of(network, Interval(np.ones(1), np.full(1, 2.0)), np.ones((1, 1))):
        assert np.isinf([bounds.lower, bounds.upper]).all(), name


def test_a_number_that_is_flushed_to_zero_stays_within_the_bounds():
    model = typed("p = Mul(x, small) y = Mul(p, large)", "float32", (1, 1), small=1e-30, large=1e30)
    point = np.full((1, 1), 1e-9)
    assert_within(read_network(model), Interval.point(point[0]), point, np.array([[[0.0]], [[1e-9]]]))


def test_analyses_with_no_rule_for_rounding_refuse_it():
    graph = read_network(typed("y = Add(x, c)", "float32", (1, 1), c=1))._deployment.graph
    for analysis in (lowered, lambda graph: RationalGraph.of(graph)(np.ones((1, 1), object))):
        with pytest.raises(TypeError):
            analysis(graph)
    box = Interval(np.zeros((1, 1)), np.ones((1, 1)))
    assert np.isinf(propagate(graph, Twin(*[Zonotope.of_box(box, 8)] * 2)).difference.bounds.magnitude).all()
    slopes = Kernel(lowered(graph, with_noise=True), 1).differences(*box.centred(), np.ones(1), "inf")[0]
    assert np.isinf(slopes.radius).all()


SMOOTH = {
    "sigmoid": ("Sigmoid", special.expit),
    "tanh": ("Tanh", np.tanh),
    "softplus": ("Softplus", lambda x: np.logaddexp(0, x)),
    "elu": ("Elu", lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)), x)),
    "gelu": ("Gelu", lambda x: x * special.ndtr(x)),
    "gelu_tanh": (
        'Gelu<approximate="tanh">',
        lambda x: x * special.expit(2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)),
    ),
    "erf": ("Erf", special.erf),
    "exp": ("Exp", np.exp),
    "log": ("Log", np.log),
    "sin": ("Sin", np.sin),
    "cos": ("Cos", np.cos),
    "softsign": ("Softsign", lambda x: x / (1 + np.abs(x))),
    "silu": ("Swish", lambda x: x * special.expit(x)),
    "mish": ("Mish", lambda x: x * np.tanh(np.logaddexp(0, x))),
}


def run_on(call, x):
    kind = TYPES[x.dtype.name]
    model = build(
        f"y = {call}(x)", f"{kind}{list(x.shape)} x", f"{kind} y", opset=24 if call == "Swish" else 20
    )
    return session_of(model).run(None, {"x": x})[0].astype(float)


def share_of_allowance(function, dtype, count):
    """The largest error of onnxruntime's function, as a share of what the table allows."""
    rng, (call, exact), (unit, tiny, largest) = np.random.default_rng(0), SMOOTH[function], Format.of(dtype)
    wide = rng.choice([-1, 1], count) * np.exp(rng.uniform(np.log(tiny), np.log(largest / 4), count))
    x = np.concatenate([wide, rng.uniform(-20, 20, count), rng.uniform(-110, 110, count)]).astype(dtype)
    with np.errstate(all="ignore"):
        y = exact(x.astype(float))
    x, y = x[np.abs(y) < largest / 4], y[np.abs(y) < largest / 4]
    absolute, of_result, of_argument = SMOOTH_ERRORS[function]
    allowed = unit * (absolute + of_result * np.abs(y) + of_argument * np.abs(x.astype(float))) + 5 * tiny
    return (np.abs(run_on(call, x) - y) / allowed).max()


@pytest.mark.parametrize("function", SMOOTH_ERRORS)
@pytest.mark.parametrize("dtype", TYPES)
def test_onnxruntime_keeps_the_errors_that_the_table_states(dtype, function):
    assert share_of_allowance(function, dtype, 20_000) < 0.6


@pytest.mark.parametrize("width", [2, 10, 300])
@pytest.mark.parametrize("dtype", TYPES)
def test_onnxruntime_keeps_the_error_allowed_in_a_softmax(dtype, width):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((100, width)) * 10 ** rng.uniform(-3, 2, (100, 1))).astype(dtype)
    error = np.abs(run_on("Softmax", x) - special.softmax(x.astype(float), axis=1))
    assert error.max() < softmax_roundings(width) * Format.of(dtype).unit / 2


def test_a_cast_to_the_type_of_a_constant_is_a_rounding():
    model = build(
        "n = CastLike(x, like) m = Add(n, like) y = CastLike(m, x)", "float[1,1] x", like=np.float16(1)
    )
    network, point = read_network(model), np.full((1, 1), 0.1)
    assert_within(network, Interval.point(point[0]), point, np.float16(1) + point.astype(np.float16))


IMAGE = (1, 2, 4, 4)
OTHERS = [
    "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
    "y = GlobalAveragePool(x)",
    "y = ConvTranspose<strides=[2,2]>(x, w)",
    "y = MaxPool<kernel_shape=[2,2]>(x)",
    "y = HardSigmoid(x)",
    "y = Selu(x)",
    "y = Elu<alpha=3.0>(x)",
    "y = LogSoftmax(x)",
    "y = ReduceL1(x)",
    "y = ReduceMean(x)",
    "y = Mul(x, x)",
    "y = PRelu(x, c)",
    "e = Exp(x) y = Mean(x, e, c)",
    "s = Sigmoid(x) y = Mul(x, s)",
    "n = Neg(x) m = Min(x, c) y = Concat<axis=1>(n, m)",
    "n = Cast<to=10>(x) r = Relu(n) y = Cast<to=1>(r)",
    "n = Cast<to=11>(x) y = CastLike(n, c)",
    "d = Div(x, root) e = Erf(d) g = Add(e, one) p = Mul(x, g) y = Mul(p, half)",
]


@pytest.mark.parametrize("body", OTHERS)
def test_onnxruntime_stays_within_the_bounds_of_other_operators(body):
    """The constants of the last, a Gelu, are as far off as onnxruntime lets them be when it replaces them."""
    rng = np.random.default_rng(0)
    constants = {
        "w": rng.standard_normal((2, 2, 3, 3)),
        "c": 0.3,
        "root": 1.4142,
        "one": 1.000009,
        "half": 0.500004,
    }
    network = read_network(typed(body, "float32", IMAGE, **constants))
    points = rng.standard_normal((20, 32)) * 10 ** rng.uniform(-2, 1, (20, 1))
    bounds = executions(with_relus(network._deployment.graph), points)
    assert np.isfinite(bounds.magnitude).all()
    assert bounds.contains(network._runtime.run(points)).all()
