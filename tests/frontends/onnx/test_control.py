"""If, Loop and the indexing that exporters write for simple things."""

import numpy as np
import pytest

from frontends.errors import InputError
from frontends.onnx import read_network
from tests.frontends.onnx.models import build, outline, read_faithfully, weights

LOOP = """last, y = Loop(count, yes, start) <body = step (int64 i, bool on, float[1,2] h) => (bool go, float[1,2] new,
    float[1,2] seen) { row = Gather<axis=1>(x, i) mixed = MatMul(h, w) sum = Add(row, mixed) new = Tanh(sum)
    seen = Identity(new) go = %s }>"""


def branching(condition, then):
    body = f"""{condition} y = If(c) <then_branch = a () => (float[] t) {{ {then} }},
        else_branch = b () => (float[] e) {{ e = Hardmax(x) }}>"""
    return build(body, one=[1], four=[4], zero=0.0)


def test_only_the_branch_that_a_shape_chooses_is_translated():
    on_shape = "s = Shape(x) n = Gather(s, one) c = Equal(n, four)"
    assert outline(read_faithfully(branching(on_shape, "t = Relu(x)"))) == "Hinge"
    assert read_network(branching(on_shape, "t = Hardmax(x)"))._unsupported == ("If (it holds Hardmax)",)


def test_a_branch_that_the_input_chooses_stays_outside():
    model = branching("s = ReduceSum<keepdims=0>(x) c = Greater(s, zero)", "t = Relu(x)")
    assert read_network(model)._unsupported == ("If (its condition depends on the input)",)


@pytest.mark.parametrize(("going_on", "passes"), [("Identity(on)", 3), ("Less(i, one)", 2)])
def test_a_loop_of_fixed_length_is_written_out(going_on, passes):
    constants = {"count": 3, "yes": True, "one": 1, "start": weights(1, 2), "w": weights(2, 2)}
    network = read_faithfully(build(LOOP % going_on, "float[1,3,2] x", **constants))
    assert outline(network).count("Smooth") == passes


def test_assigning_to_a_slice_only_moves_entries():
    body = "t = Transpose(x) p = GatherND(t, source) u = ScatterND(t, target, p) y = Transpose(u)"
    model = build(body, "float[1,4] x", source=[[0], [-1]], target=[[2], [1]])
    assert outline(read_faithfully(model)) == "Gather"


def test_an_entry_that_is_written_twice_stays_outside():
    model = build("y = ScatterND(x, target, new)", "float[4] x", target=[[1], [1]], new=[1.0, 2.0])
    assert "written twice" in read_network(model)._unsupported[0]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bid,bjd->bij", [(2, 3, 4), (2, 2, 4)]),
        ("bi,oij,bj->bo", [(2, 3), (2, 3, 4), (2, 4)]),
        ("ab,cd->ca", [(2, 3), (4, 2)]),
        ("cj,bj", [(2, 3), (4, 3)]),
        ("...i,...i->...", [(2, 1, 3), (1, 4, 3)]),
    ],
)
def test_einsum(equation, shapes):
    others = {f"w{number}": weights(*shape, seed=number) for number, shape in enumerate(shapes[1:])}
    body = f'y = Einsum<equation="{equation}">(x, {", ".join(others)})'
    read_faithfully(build(body, f"float{list(shapes[0])} x", **others))


@pytest.mark.parametrize(("shape", "turned"), [((4,), 1), ((1, 3, 4), 0), ((1, 4, 3), 1)])
def test_gemm_of_any_rank(shape, turned):
    w, c, x = weights(2, 4), weights(2), weights(*shape)
    body = f"y = Gemm<transA={turned}, transB=1, alpha=0.5, beta=2.0>(x, w, c)"
    network = read_network(build(body, f"float{list(shape)} x", opset=29, w=w, c=c))
    expected = 0.5 * (x.mT if turned and x.ndim > 1 else x) @ w.T + 2 * c
    for evaluate in (network._graph, network._runtime.run):
        np.testing.assert_allclose(evaluate(x.reshape(1, -1))[0], expected.ravel(), rtol=1e-5)


@pytest.mark.parametrize(("node", "name"), [("Erfc(x)", "Erfc"), ("local.Bend(x)", "local.Bend")])
def test_an_operator_that_is_not_standard_is_named(node, name):
    with pytest.raises(InputError, match=f"{name} is not a standard ONNX operator"):
        read_network(build(f"y = {node}"))


def test_an_operator_of_onnxruntime_alone_is_sampled():
    model = build("y = com.microsoft.QuickGelu(x)")
    model.opset_import.add(domain="com.microsoft", version=1)
    assert read_network(model)._unsupported == ("QuickGelu (not a standard operator)",)
