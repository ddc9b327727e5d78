"""The ONNX standard's own cases for every operator of the table, which must go through the IR."""

import re
import warnings
from collections import defaultdict

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from frontends.network import Port
from frontends.onnx import graphs, read_network
from frontends.onnx.folding import FOLDS
from frontends.onnx.operators import OPERATORS
from frontends.onnx.tensors import Variable, lift
from frontends.onnx.translation import Translation

EXCLUDED = {
    r"averagepool_1d_dilations_same_": "onnxruntime pads otherwise than the standard, so the check refuses",
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "the stored answer counts the overhang as padding; onnxruntime and the reader do not"
    ),
    r"batchnorm_\w+_training_mode": "the statistics depend on the input",
    r"(gru|lstm|simple_rnn)_batchwise": "onnxruntime has no kernel for layout 1 to check against",
    r"pow_types_float32_uint": "onnxruntime has no kernel for unsigned exponents to check against",
    r"training_dropout(_default)?(_mask)?$": "random",
    r"resize_(\w+_antialias|tf_crop)": "antialiasing and cropping are not implemented",
    r"resize_downsample_scales_cubic(_A_|$)": "the cube of a scale of 0.8 has more digits than float64",
    r"attention_4d_diff_heads_mask4d_padded_kv": "onnxruntime refuses a mask that is shorter than the keys",
    r"(gather|scatter)nd_\w+_int32_indices": "onnxruntime has no kernel for int32 indices to check against",
    r"scatter(_elements|nd)_mean": "the reduction `mean` is not implemented",
    r"lppool_(1d_default|3d_default|2d_pads)": "p is 3, and 1/3 is no float",
    r"mvn_epsilon": "onnxruntime does not know this attribute yet",
    r"mod_float_edge_cases": "the divisors hold NaN",
    r"quantizelinear_(e4m3|e5m2|float4)": "the result is a small float, and no integer",
    r"resize_\w+_not_(larger|smaller)": "keep_aspect_ratio_policy is not implemented",
}
EXCLUDED_FROM_FOLDING = {
    r"constant_pad_negative_pads": "it removes more entries than the axis has",
    r"range_\w*float16": "stash_type is not implemented",
}
OF_OTHER_TYPES = {
    *(
        "And",
        "Equal",
        "Greater",
        "GreaterOrEqual",
        "Less",
        "LessOrEqual",
        "Not",
        "Or",
        "Xor",
        "IsInf",
        "IsNaN",
    ),
    *("ArgMax", "ArgMin", "DequantizeLinear", "QLinearConv", "QLinearMatMul", "QuantizeLinear"),
}
WITHOUT_FLOAT_CASES = {
    *("Shape", "Size"),  # these give integers, and are run as constants
    *("If", "Loop"),  # their cases have no float input, or a sequence; see test_control.py
    "GlobalLpPool",  # onnxruntime has no kernel for the opset of its cases; see test_normalization.py
    "Trilu",  # its cases hold integers, and are run as constants
    *OF_OTHER_TYPES,
    *(
        name for name in OPERATORS if name.startswith("ai.onnx.ml.")
    ),  # see test_exporters.py and test_trees.py
}


@pytest.fixture(scope="module")
def cases():
    """The model, inputs and expected outputs of each case that has one node, by operator and name."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some cases overflow on purpose
        loaded = collect_testcases(None)
    table = defaultdict(dict)
    for case in loaded:
        if len(case.model.graph.node) == 1 and "_expanded" not in case.name:
            inputs, outputs = ([as_array(value) for value in values] for values in case.data_sets[0])
            operator = graphs.operator_name(case.model.graph.node[0])
            table[operator][case.name.removeprefix("test_")] = case.model, inputs, outputs
    return table


def as_array(value):
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic) else np.array(None)


def holds_floats(array):
    """Cases about other types, or about empty tensors, are not about networks."""
    return array.dtype.name in graphs.FLOATS.values() and array.size > 0


def frozen(model, inputs, free=()):
    copy = graphs.copied(model)
    del copy.graph.input[:]
    for number, (value, array) in enumerate(zip(model.graph.input, inputs, strict=True)):
        if number in free:
            copy.graph.input.append(value)
        else:
            copy.graph.initializer.append(numpy_helper.from_array(array, value.name))
    return copy


def free_inputs(operator, count):
    """Which inputs stay variable: the data alone, then every operand where the IR allows that."""
    if operator == "Where":
        return [(1,), (1, 2)]
    joins = operator in ("Add", "Concat", "Max", "Mean", "Min", "Sub", "Sum")
    if operator in ("Div", "Gemm", "MatMul", "Mul", "PRelu") or (operator, count) == ("Einsum", 2):
        return [(0,), (1,), (0, 1)]
    if operator in ("Attention", "LayerNormalization", "RMSNormalization") or (operator, count) == (
        "Clip",
        3,
    ):
        return [(0,), tuple(range(min(count, 3)))]
    if operator.startswith("Scatter"):
        return [(0,), (2,), (0, 2)]
    return [(0,), tuple(range(count))] if joins else [(0,)]


def assert_close(actual, expected, name):
    """At the standard's relative tolerance. The absolute one allows for rounding in the stored answers."""
    absolute = 2e-3 if expected.dtype == np.float16 else 2e-6
    np.testing.assert_allclose(actual, expected.astype(np.float64), 1e-3, absolute, err_msg=name)


def applicable(cases, operator):
    for name, (model, inputs, outputs) in cases[operator].items():
        data = inputs[1 if operator == "Where" else 0]
        excluded = any(re.match(pattern, name) for pattern in EXCLUDED)
        if holds_floats(data) and holds_floats(outputs[0]) and not excluded:
            yield name, model, inputs, outputs


@pytest.mark.parametrize("operator", sorted(set(OPERATORS) - WITHOUT_FLOAT_CASES))
def test_operator(cases, operator):
    chosen = list(applicable(cases, operator))
    assert chosen
    for name, model, inputs, outputs in chosen:
        # The further outputs of other operators are masks and indices.
        count = len(outputs) if operator in ("GRU", "LayerNormalization", "LSTM", "RNN", "Split") else 1
        names = [value.name for value in model.graph.output if value.name][:count]
        for free in free_inputs(operator, len(inputs)):
            network = read_network(frozen(model, inputs, free), output=names)
            assert network._unsupported == (), name
            rows = sum(inputs[number].size for number in free) // network.input_size
            batch = np.concatenate([inputs[number].reshape(rows, -1) for number in free], axis=1)
            expected = np.concatenate([output.reshape(rows, -1) for output in outputs[:count]], axis=1)
            assert_close(network._graph(batch), expected, name)
            shape = outputs[0].shape if rows == 1 else (1, *outputs[0].shape[1:])
            assert network.outputs[0].shape == shape, name


@pytest.mark.parametrize("operator", sorted(OF_OTHER_TYPES))
def test_operator_on_booleans_or_integers(cases, operator):
    """A network takes and gives floats, so these nodes are translated by themselves."""
    chosen = 0
    for name, (model, inputs, outputs) in cases[operator].items():
        if any(re.match(pattern, name) for pattern in EXCLUDED) or inputs[0].dtype.kind == "O":
            continue
        for free in [(0,), (0, 1)] if outputs[0].dtype == bool and len(inputs) == 2 else [(0,)]:
            ports = [Port(model.graph.input[n].name, inputs[n].shape, inputs[n].dtype.name) for n in free]
            translation = Translation(frozen(model, inputs, free), ports)
            assert translation.obstacles == (), name
            result = translation.tensors[model.graph.output[0].name]
            assert result.shape == outputs[0].shape, name
            assert result.dtype == outputs[0].dtype or holds_floats(outputs[0]), name
            row = np.concatenate([inputs[n].ravel().astype(float) for n in free])[None]
            values = translation.builder.graph(lift(translation.builder, result).flat.value)(row)
            is_real = np.isfinite(row[0]) if operator in ("IsInf", "IsNaN") else slice(None)
            assert_close(values[0, is_real], outputs[0].ravel()[is_real], name)
            chosen += 1
    assert chosen


@pytest.mark.parametrize(
    "operator", sorted({*FOLDS, "Concat", "Gather", "Pad", "Shape", "Size", "Trilu", "Where"})
)
def test_constant_folding(cases, operator):
    folded = 0
    for name, (model, inputs, outputs) in cases[operator].items():
        plain = all(array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1 for array in inputs + outputs)
        if not plain or not all(array.size for array in inputs):
            continue
        if any(re.match(pattern, name) for pattern in EXCLUDED_FROM_FOLDING):
            continue
        translation = Translation(frozen(model, inputs), [Port("unused", (1,), "float32")])
        result = translation.tensors.get(model.graph.output[0].name)
        if isinstance(result, Variable):  # folding would round it, so the IR computes it
            result = translation.builder.graph(result.flat.value)(np.zeros((1, 1))).reshape(result.shape)
        assert isinstance(result, np.ndarray), name
        assert result.shape == outputs[0].shape, name
        assert_close(np.asarray(result, dtype=np.float64), outputs[0], name)
        folded += 1
    assert folded
