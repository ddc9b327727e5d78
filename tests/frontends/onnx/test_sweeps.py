"""Seeded random attributes for the operators that have many, and random graphs, held against onnxruntime."""

import numpy as np
import pytest

from tests.frontends.onnx.models import build, one_node, read_faithfully, weights

SEEDS = range(40)


def whole(generator, low, high, count):
    return generator.integers(low, high + 1, count).tolist()


def window_attributes(generator, window):
    """Strides, and either automatic padding or dilations and pads: onnxruntime does not combine those two."""
    rank = len(window)
    if generator.random() < 0.3:
        strides = [int(generator.integers(1, span + 1)) for span in window]
        return {"strides": strides, "auto_pad": str(generator.choice(["VALID", "SAME_UPPER", "SAME_LOWER"]))}
    return {
        "strides": whole(generator, 1, 3, rank),
        "dilations": whole(generator, 1, 2, rank),
        "pads": [int(generator.integers(span)) for span in window * 2],
    }


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_convolutions(operator, seed):
    generator = np.random.default_rng(seed)
    rank, groups, channels, filters = whole(generator, 1, 3, 4)
    window = whole(generator, 1, 3, rank)
    attributes = window_attributes(generator, window)
    kernel = (groups * filters, channels) if operator == "Conv" else (groups * channels, filters)
    if operator == "ConvTranspose" and seed % 2:
        attributes["output_padding"] = [int(generator.integers(stride)) for stride in attributes["strides"]]
    constants = [weights(*kernel, *window), weights(groups * filters)][: 1 + seed % 2]
    shape = [1, groups * channels, *whole(generator, 5, 7, rank)]
    read_faithfully(one_node(operator, shape, *constants, group=groups, **attributes))


@pytest.mark.parametrize("auto_pad", [None, "SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("extent", range(6, 11))
def test_transposed_convolution_to_a_given_shape(extent, auto_pad):
    attributes = {"strides": [2, 2], "output_shape": [extent, 8], "auto_pad": auto_pad}
    read_faithfully(one_node("ConvTranspose", [1, 2, 4, 4], weights(2, 3, 3, 3), **attributes))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("operator", "opset"), [("MaxPool", 12), ("AveragePool", 11), ("AveragePool", 19)])
def test_pools(operator, opset, seed):
    generator = np.random.default_rng(seed)
    window = whole(generator, 1, 3, generator.integers(1, 4))
    attributes = window_attributes(generator, window)
    attributes["ceil_mode"] = int(generator.integers(2))
    if operator == "AveragePool":
        attributes["count_include_pad"] = int(generator.integers(2))
    if opset == 11:
        attributes.pop("dilations", None)
    shape = [1, 2, *whole(generator, 5, 8, len(window))]
    read_faithfully(one_node(operator, shape, opset=opset, kernel_shape=window, **attributes))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(mode, seed):
    generator = np.random.default_rng(seed)
    rank = int(generator.integers(1, 4))
    before, after = ([0, *whole(generator, -1, 2, rank)] for _ in range(2))
    shape, value = [1, *whole(generator, 5, 7, rank)], 1.5 * (seed % 2)
    read_faithfully(one_node("Pad", shape, before + after, value, opset=19, mode=mode))


@pytest.mark.parametrize("seed", SEEDS)
def test_slice(seed):
    generator = np.random.default_rng(seed)
    low, high = int(generator.choice([-99, -5, -4, 0, 1])), int(generator.choice([-2, 4, 5, 2**63 - 1]))
    step = int(generator.choice([1, 2, 3]))
    cut = (low, high, step) if seed % 2 else (high, low, -step)
    read_faithfully(one_node("Slice", [1, 6, 2], [cut[0]], [cut[1]], [-2], [cut[2]]))


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("coordinates", ["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"])
@pytest.mark.parametrize("scales", [(2, 3), (0.5, 1.5), (0.3, 1.7)])
def test_nearest_resize(scales, coordinates, rounding):
    attributes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    constants = np.zeros(0, np.float32), np.array([1, 1, *scales], np.float32)
    read_faithfully(one_node("Resize", [1, 2, 4, 5], *constants, opset=11, **attributes))


@pytest.mark.parametrize("constant_first", [False, True])
@pytest.mark.parametrize("right", [(3,), (3, 4), (1, 3, 4), (2, 3, 4), (5, 1, 3, 4)])
@pytest.mark.parametrize("left", [(3,), (1, 3), (6, 3), (2, 6, 3), (1, 2, 6, 3)])
def test_matmul_of_any_rank(left, right, constant_first):
    variable, constant = (right, left) if constant_first else (left, right)
    model = one_node("MatMul", variable, weights(*constant))
    if constant_first:
        model.graph.node[0].input.reverse()
    # A last step that joins the rows keeps a first axis above 1 from being read as a batch.
    model.graph.node[0].output[0] = "product"
    model.graph.node.add(op_type="Flatten", input=["product"], output=["y"]).attribute.add(
        name="axis", type=2
    )
    assert read_faithfully(model).inputs[0].shape == variable


# Each keeps the shape [1, 2, 2, 2]. `a` and `b` are earlier tensors, and `c` is a constant that broadcasts.
LAYERS = [
    *("Add({a}, {b})", "Sub({a}, {b})", "Max({a}, {b}, {c})", "Min({a}, {b})", "Mean({a}, {c}, {b})"),
    *("Add({a}, {c})", "Sub({c}, {a})", "Mul({a}, {c})", "Div({a}, divisor)", "Neg({a})"),
    *("MatMul({a}, matrix)", "MatMul(matrix, {a})", "MatMul({a}, cube)", "Conv({a}, filters, row)"),
    *("Transpose<perm=[0,2,3,1]>({a})", "Transpose<perm=[0,1,3,2]>({a})", "Gather<axis=2>({a}, twice)"),
    *("Pad({a}, shift)", "Where(mask, {a}, {b})", "Where(mask, {c}, {a})", "Softmax<axis=1>({a})"),
    *("Relu({a})", "PRelu({a}, {c})", "Tanh({a})", "BatchNormalization({a}, row, row, row, divisor)"),
    *(f"{pool}<kernel_shape=[2,2], pads=[1,0,0,1]>({{a}})" for pool in ("MaxPool", "AveragePool")),
]


@pytest.mark.parametrize("seed", range(200))
def test_random_graphs(seed):
    generator, names, body = np.random.default_rng(seed), ["x"], ""
    for number in range(8):
        a, b, c = names[-1], generator.choice(names), generator.choice(["one", "row", "matrix", "cube"])
        body += f"t{number} = {generator.choice(LAYERS).format(a=a, b=b, c=c)} "
        names.append(f"t{number}")
    body += f"f = Flatten({names[-1]}) d = MatMul(f, dense) y = Gather<axis=1>(d, twice)"
    shapes = {
        "one": (1,),
        "row": (2,),
        "matrix": (2, 2),
        "cube": (2, 2, 2),
        "filters": (2, 2, 1, 1),
        "dense": (8, 3),
    }
    constants = {name: weights(*shape, seed=seed) for name, shape in shapes.items()}
    constants |= {
        "divisor": [3.0, 0.5],
        "twice": [1, 1],
        "shift": [0, 0, 0, 1, 0, 0, 0, -1],
        "mask": [True, False],
    }
    read_faithfully(build(body, "float[N,2,2,2] x", **constants))
