"""VNN-LIB 2: its declarations, and how their tensors are matched to a model."""

import random
from fractions import Fraction

import numpy as np
import pytest

from frontends.errors import InputError
from frontends.onnx import read_network
from frontends.vnnlib import Variable, clauses, input_box, parse_vnnlib, read_region, read_vnnlib
from tests.models import chain, two_by_two

VERSION = "(vnnlib-version <2.0>)\n"
X, Y = "(declare-input X float32 [1, 2])", "(declare-output Y float32 [1, 1])"
A, B = "(declare-input A real [1,2,3])", "(declare-input B real [1,2,3])"
S, D = "(declare-output S real [1,2,3])", "(declare-output D real [1,2,3])"


def query(tensors, assertions=""):
    return f"{VERSION}(declare-network f {tensors})\n{assertions}"


def named(declaration, name):
    return f'{declaration[:-1]} "{name}")'


@pytest.fixture(scope="module")
def small():
    return read_network(chain(([[1, 1]], [0])))


@pytest.fixture(scope="module")
def both():
    return read_network(two_by_two(), output=["total", "gap"])


def parse(text, network):
    return parse_vnnlib("p.vnnlib", text.encode(), network)


def place_of(entry, tensors, network):
    (inequality,) = parse(query(tensors, f"(assert (<= {entry} 0.0))"), network).formula.parts
    (variable,) = inequality.coefficients
    return variable


def test_entries_are_in_row_major_order_and_tensors_in_the_order_of_the_model(both):
    for offset, index in enumerate(np.ndindex(1, 2, 3)):
        for name, side, start in (("A", "X", 0), ("B", "X", 6), ("S", "Y", 0), ("D", "Y", 6)):
            assert place_of(f"{name}{list(index)}", A + B + S + D, both) == (side, start + offset)


def test_onnx_names_decide_and_not_the_order(both):
    tensors = named(A, "b") + named(B, "a") + named(S, "gap") + named(D, "total")
    found = [place_of(f"{name}[0,1,0]", tensors, both) for name in "ABSD"]
    assert found == [("X", 9), ("X", 3), ("Y", 9), ("Y", 3)]


def test_the_names_of_variables_decide_nothing(both):
    tensors = A.replace("A", "b") + B.replace("B", "a") + S.replace("S", "X") + D.replace("D", "x")
    found = [place_of(f"{name}[0,0,0]", tensors, both) for name in "baXx"]
    assert found == [("X", 0), ("X", 6), ("Y", 0), ("Y", 6)]


def test_a_hidden_tensor_may_be_an_output_too(both):
    tensors = f'{A}{B}(declare-hidden H real [2,3] "gap"){S}{D}'
    assert place_of("H[1,2]", tensors, both) == place_of("D[0,1,2]", tensors, both) == ("Y", 11)


@pytest.mark.parametrize("entry", ["X[0,1]", "X[0, 1]", "X [ 0 , 01 ]", "X\n[0, ; why not\n1]"])
def test_spellings_of_one_entry(small, entry):
    assert place_of(entry, X + Y, small) == Variable("X", 1)


@pytest.mark.parametrize(
    ("shape", "entry"), [("[]", "Y"), ("[ ]", "Y"), ("[1]", "Y[0]"), ("[1,1,1]", "Y[0,0,0]")]
)
def test_axes_of_size_one_may_differ_from_the_model(small, shape, entry):
    assert place_of(entry, f"(declare-input X Real[2])(declare-output Y Real {shape})", small) == ("Y", 0)


def test_a_string_may_hold_any_mark(tmp_path):
    (path := tmp_path / "p.vnnlib").write_text(query(X + named(Y, "/a;b (c) [0")))
    assert read_vnnlib(path).tensors[1].onnx_name == "/a;b (c) [0"


def test_numbers_are_exact_whatever_the_type(small):
    digits = "0.1000000000000000000000001"
    (found,) = parse(
        query(X + Y, f"(assert (< (- (* {digits} Y[0,0]) X[0,1] 1.0) 1e-3))"), small
    ).formula.parts
    assert found.coefficients == {Variable("Y", 0): Fraction(digits), Variable("X", 1): -1}
    assert (found.bound, found.strict) == (Fraction(1001, 1000), True)


def test_equal_is_one_closed_box_and_unequal_two_open_ones(small):
    def boxes(operator):
        found = clauses(parse(query(X + Y, f"(assert ({operator} X[0,1] 0.5))"), small), 2, 1)
        return [clause.box for clause in found]

    assert boxes("==") == [{(1, 1): (0.5, True), (1, -1): (-0.5, True)}]
    assert boxes("!=") == [{(1, 1): (0.5, False)}, {(1, -1): (-0.5, False)}]


def test_a_region_needs_only_its_inputs_to_fit(tmp_path, small):
    path, box = tmp_path / "p.vnnlib", "(assert (<= 0 X[0,0] 1))(assert (<= 2 X[0,1] 3))"
    path.write_text(query(X + S + D, box))
    assert input_box(read_region(path, small), 2) == ([0, 2], [1, 3])
    path.write_text(query(X + S, "(assert (<= 0 X[0,0] 1))"))
    with pytest.raises(InputError, match=r"X\[0,1\] no lower bound"):
        input_box(read_region(path, small), 2)
    path.write_text(query(A + S))
    with pytest.raises(InputError, match="shape"):
        read_region(path, small)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (VERSION, "expected .declare-network"),
        (query(X + Y).replace("2.0", "3.0"), "line 1: cannot read this version"),
        (query(X + Y).removeprefix(VERSION), "does not begin with its version"),
        (
            query(X + Y, f"(declare-network g (isomorphic-to f) {A}{S})"),
            "line 3: .* only `verify spec` takes two",
        ),
        (query(f"(equal-to g){X}{Y}"), "must name an earlier network"),
        (query(X), "no output"),
        (query(Y), "no input"),
        (query(X + X + Y), "X is declared twice"),
        (query(X + Y + "(declare-hidden H real [1])"), "ONNX NAME"),
        (query(X + Y + '(declare-hidden H real [1] "h")'), "'h' is not one of the outputs"),
        (query(X.replace("X", "1") + Y), "is no name"),
        (query(X.replace("float32", "int8") + Y), "type 'int8'"),
        (query(X.replace("float32", "float64") + Y), "X is float64, but the model's 'x' is float32"),
        (query(X.replace(" [1, 2]", "") + Y), "needs a shape"),
        (query(X.replace("1, 2", "0, 2") + Y), "needs a shape"),
        (query(X.replace("1, 2", "-1, 2") + Y), "whole numbers"),
        (query(X.replace("1, 2", "1 2") + Y), "with commas"),
        (query(X.replace("1, 2", "2, 2") + Y), r"shape \[2, 2\], but the model's 'x' has \[1, 2\]"),
        (query(X + Y + S), "declares 2 outputs, but the model has 1"),
        (query(X + Y, "(declare-const X_0 Real)"), "expected .assert"),
        (query(X + Y, "(assert (<= X[0,2] 1))"), r"use X\[0,0\] to X\[0,1\]"),
        (query(X + Y, "(assert (<= X[1] 1))"), "is no entry"),
        (query(X + Y, "(assert (<= X 1))"), "is no entry"),
        (query(X + Y, "(assert (<= X[0,-1] 1))"), "whole numbers"),
        (query(X + Y, "(assert (<= X[0][1] 1))"), "whole numbers"),
        (query(X + Y, "(assert (<= 0 X[0,1 1))"), "whole numbers"),
        (query(X + Y, f"(assert (<= 0 X[{'0, ' * 50_000}))"), "whole numbers"),
        (query(X + Y, "(assert (<= x[0,0] 1))"), "neither a declared variable"),
        (query(X + Y, "(assert (<= X_0 1))"), "neither a declared variable"),
        (query(X + Y, "(assert (<= (* X[0,0] Y[0,0]) 1))"), "line 3: a product of variables is not linear"),
        (query(X + Y, "(assert (!= X[0,0] X[0,1] 1))"), "two at a time"),
        (query(X + Y, "(assert (<= 1 X[0,1] 0))"), r"the bounds of X\[0,1\] leave no value"),
    ],
    ids=lambda value: value[-30:],
)
def test_refusals(small, text, says):
    with pytest.raises(InputError, match=says):
        clauses(parse(text, small), 2, 1)


@pytest.mark.parametrize(
    ("tensors", "says"),
    [
        (A.replace("2,3", "3,2") + B + S + D, r"A has the shape \[1, 3, 2\]"),
        (A + B + S + D.replace("1,2,3", "6"), r"D has the shape \[6\]"),
        (A.replace("1,2,3", "12") + S + D, r"declares 1 input, but the model has 2 \(a, b\)"),
        (A + B + S, "declares 1 output, but the model has 2"),
        (named(A, "a") + B + S + D, "only some inputs"),
        (named(A, "a") + named(B, "a") + S + D, "the same ONNX name"),
        (named(A, "a") + named(B, "c") + S + D, "'c' is not one of the inputs"),
    ],
    ids=lambda value: value[-30:],
)
def test_tensors_that_could_be_matched_wrongly_are_refused(both, tensors, says):
    with pytest.raises(InputError, match=says):
        parse(query(tensors), both)


def test_a_mutated_file_is_read_or_refused(small):
    text = query(named(X, "x") + Y, "(assert (or (!= X[0,1] 1.0) (>= Y[0,0] (* 2.0 X[0,0]))))")
    rng, refused = random.Random(0), 0
    for _ in range(2000):
        mutant = list(text)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(mutant))
            mutant[at : at + rng.randint(0, 1)] = rng.choices('()[]",; 01X\n', k=rng.randint(0, 1))
        try:
            clauses(parse("".join(mutant), small), 2, 1)
        except InputError:
            refused += 1
    assert 0 < refused < 2000
