"""VNN-LIB 2 files of two networks: their declarations, and the joint input."""

import random
from pathlib import Path

import numpy as np
import pytest

from frontends.data.source import source_of
from frontends.errors import InputError
from frontends.onnx import read_network
from frontends.vnnlib import clauses, joint_network, parse_vnnlib
from frontends.vnnlib.instances import model_paths
from tests.models import chain

F = "(declare-network f (declare-input A real [3]) (declare-output B real [1]))"
G = "(declare-network g (isomorphic-to f) (declare-input C real [3]) (declare-output D real [1]))"
COPY = G.replace("isomorphic", "equal")


@pytest.fixture(scope="module")
def models():
    return [read_network(chain(([weights], [0]))) for weights in ([1, 10, 100], [2, 20, 200])]


def read(text, first, other):
    source = source_of("p.vnnlib", f"(vnnlib-version <2.0>)\n{text}".encode(), 1 << 20)
    network = joint_network(source, first, other)
    return network, parse_vnnlib(source.name, source.stored, network)


@pytest.mark.parametrize(
    ("claim", "reads"),
    [
        ("(== A[1] C[1])", [3, 1, 4]),
        ("(and (== C[0] A[2]) (and (= A[0] C[2])))", [2, 3, 0]),
        ("(and (<= A[0] C[0]) (<= C[0] A[0]))", [0, 3, 4]),
        ("(and (>= (- A[0] C[0]) 0) (<= (* 3 A[0]) (* 3 C[0])))", [0, 3, 4]),
        ("(and (== C[0] C[2]) (== C[2] A[1]))", [1, 3, 1]),
        ("(== C[1] C[2])", [3, 4, 4]),
        ("(== A[1] A[2] C[0])", [1, 3, 4]),
        ("(or (== A[0] C[0]))", [0, 3, 4]),
        ("(or (== A[0] C[0]) (== A[1] C[1]))", [3, 4, 5]),
        ("(and (<= A[0] C[0]) (or (<= C[0] A[0]) (<= B[0] 0)))", [3, 4, 5]),
        ("(<= A[0] C[0])", [3, 4, 5]),
        ("(and (<= A[0] C[0]) (>= C[0] A[0]))", [3, 4, 5]),
        ("(!= A[0] C[0])", [3, 4, 5]),
        ("(== A[0] (+ C[0] 1e-300))", [3, 4, 5]),
        ("(== A[0] (- C[0]))", [3, 4, 5]),
        ("(== A[0] (* 2 C[0]))", [3, 4, 5]),
        ("(== (+ A[0] A[1]) C[0])", [3, 4, 5]),
        ("(== B[0] C[0])", [3, 4, 5]),
    ],
)
def test_only_inputs_that_must_be_equal_share_an_entry(models, claim, reads):
    network, parsed = read(f"{F}{G}(assert {claim})", *models)
    assert [list(tensor.positions) for tensor in parsed.tensors] == [[0, 1, 2], [0], reads, [1]]
    x = np.arange(1.0, max(reads) + 2)[None]
    assert network(x).tolist() == [[321, x[0, reads] @ [2, 20, 200]]]


def test_the_bounds_of_tied_inputs_meet_and_their_equality_is_gone(models):
    _, parsed = read(f"{F}{G}(assert (and (== A[0] C[1]) (<= 0 A[0] 2) (<= 1 C[1] 3)))", *models)
    assert clauses(parsed, 5, 2) == [({(0, 1): (2, True), (0, -1): (-1, True)}, ())]


def test_an_equality_within_the_first_network_is_kept(models):
    _, parsed = read(f"{F}{G}(assert (== A[1] C[0] A[2]))", *models)
    ((_, inequalities),) = clauses(parsed, 5, 2)
    assert [sorted(map(str, each.coefficients)) for each in inequalities] == [["X_1", "X_2"]] * 2


@pytest.mark.parametrize(
    ("text", "other", "says"),
    [
        (F + G, None, "second network, 'g'; give its model with --other"),
        (F, 1, "about one network; leave --other out"),
        (F + COPY, 1, "declares 'g' equal to 'f', but .* is not the same model"),
        (F + G + "\n(declare-network h)", 1, "line 3: 'h' is a third network"),
        (F + G.replace(" g ", " f "), 1, "'f' is declared twice"),
        (F + G.replace(" C ", " A "), 1, "A is declared twice"),
        (F + G.replace("to f", "to g"), 1, "must name the first network, 'f'"),
        (F + G.replace("to f)", "to f) (equal-to f)"), 1, "keep one relation"),
        (F + COPY.replace("[3]", '[3] "x"'), None, "has other inputs"),
        (F + G.replace("[3]", "[4]"), 1, r"C has the shape \[4\]"),
        (F + G.replace("[1]", "[1]) (declare-output E real [1]"), 1, "choose with --other-output"),
        (F + "(assert (<= A[0] 1))" + G, None, r"then each \(declare-network ...\), then assertions"),
        (F + G + "(assert (and (== A[0] C[0]) (< A[0] C[0])))", 1, "an assertion is false"),
        (F + G + "(assert (<= 1 C[2] 0))", 1, r"the bounds of C\[2\] leave no value"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_refusals(models, text, other, says):
    def expand():
        network, parsed = read(text, models[0], other and models[other])
        clauses(parsed, network.input_size, network.output_size)

    with pytest.raises(InputError, match=says):
        expand()


def test_an_equal_network_takes_the_first_model_given_again_or_not(models):
    for other in (None, read_network(chain(([[1, 10, 100]], [0])))):
        network, _ = read(F + COPY, models[0], other)
        assert [copy.network for copy in network._copies] == [models[0]] * 2


def test_a_mutated_file_is_read_or_refused(models):
    text, rng, refused = f"{F}{G}(assert (== A[0] C[1]))(assert (< B[0] D[0]))", random.Random(0), 0
    for _ in range(500):
        at = rng.randrange(len(text))
        try:
            read(text[:at] + rng.choice(["", *'()[]" 01Af']) + text[at + rng.randint(0, 1) :], *models)
        except InputError:
            refused += 1
    assert 0 < refused < 500


def test_an_instance_gives_its_models_in_the_order_of_the_declarations(tmp_path):
    Path(path := str(tmp_path / "p.vnnlib")).write_text(f"(vnnlib-version <2.0>){F}{G}")
    assert model_paths("[('g', 'b.onnx'), ('f', 'a.onnx')]", path) == ["a.onnx", "b.onnx"]
    for cell, says in (
        ("[('f', 'a'), ('h', 'b')]", "names the networks f, h, but .* declares f, g"),
        ("[('f', 'a'), ('f', 'b')]", "names the networks f, f"),
        ("[('f', 'a'), ('g', 'b'), ('h', 'c')]", "at most two"),
    ):
        with pytest.raises(InputError, match=says):
            model_paths(cell, path)
