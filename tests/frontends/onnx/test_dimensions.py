"""Sizes that a file leaves open are fixed by an option or by the data."""

import pytest

from frontends.errors import InputError
from frontends.onnx import read_network
from tests.frontends.onnx.models import build


def relu(shape):
    return build("y = Relu(x)", f"float{shape} x")


@pytest.mark.parametrize("given", ["3,4,5", "1,3,4,5", "x=3x4x5", (3, 4, 5), ["x=3, 4, 5"]])
def test_the_option_has_several_spellings_and_one_record(given):
    network = read_network(relu("[N,3,h,?]"), input_shape=given)
    assert (network.inputs[0].shape, network._input_shapes) == ((1, 3, 4, 5), ("x=1,3,4,5",))


def test_a_size_reaches_every_input_that_shares_its_name():
    model = build("y = Add(a, b)", "float[N,length] a, float[N,length] b")
    network = read_network(model, input_shape="a=7")
    assert network._input_shapes == ("a=1,7", "b=1,7")
    assert read_network(model, input_shape=network._input_shapes).input_size == 14


def test_a_fixed_model_records_nothing_and_reads_no_data():
    assert read_network(relu("[N,4]"), input_shape="4")._input_shapes == ()
    assert read_network(relu("[N,4]"), examples=pytest.fail)._input_shapes == ()


@pytest.mark.parametrize(
    ("declared", "stored", "shape"),
    [
        ("[N,3,h,w]", (3, 6, 5), (1, 3, 6, 5)),
        ("[N,3,h,w]", (6, 5, 3), (1, 3, 6, 5)),
        ("[N,h,w,3]", (3, 6, 5), (1, 6, 5, 3)),
        ("[N,1,h,w]", (6, 5), (1, 1, 6, 5)),
        ("[N,length,2]", (6,), (1, 3, 2)),
    ],
)
def test_the_data_fixes_the_sizes(declared, stored, shape):
    assert read_network(relu(declared), examples=lambda: [stored]).inputs[0].shape == shape


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"examples": lambda: [(48,)]}, "fix them with --input-shape x=3,SIZE,SIZE"),
        ({"input_shape": "1,4,4"}, r"does not fit the input 'x', of shape \[N, 3, side, side\]"),
        ({"input_shape": "3,4,5"}, "the same size to axes of the same name"),
        ({"input_shape": "3,0,0"}, "give whole sizes"),
        ({"input_shape": 2.5}, "give whole sizes"),
        ({"input_shape": "z=3,4,4"}, "names no input"),
        ({"input_shape": ["3,4,4", "3,4,4"]}, "given twice"),
        ({"input_shape": "3,99999,99999"}, "over the limit"),
    ],
)
def test_sizes_that_cannot_be_used(options, message):
    with pytest.raises(InputError, match=message):
        read_network(relu("[N,3,side,side]"), **options)
