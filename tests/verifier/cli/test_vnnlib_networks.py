"""`verify spec` on VNN-LIB 2 files that declare two networks."""

import json
import os
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import verifier
from tests.models import chain, random_model, two_by_two

SQUARE = "(<= 0 A[0] 1) (<= 0 A[1] 1)"
TIES = {  # the assertions, and the inputs of f and g for a point u of the unit cube
    "same": ("(== A[0] C[0]) (== A[1] C[1])", lambda u: (u[:, :2], u[:, :2])),
    "crossed": ("(== A[0] C[1]) (<= A[1] C[0]) (>= A[1] C[0])", lambda u: (u[:, :2], u[:, [1, 0]])),
    "free": ("(<= 0 C[0] 1) (== A[1] C[1])", lambda u: (u[:, :2], u[:, [2, 1]])),
    "ordered": (
        "(<= A[0] C[0] 1) (== A[1] C[1])",
        lambda u: [np.column_stack([end(u[:, 0], u[:, 2]), u[:, 1]]) for end in (np.minimum, np.maximum)],
    ),
}


def write(claims, relation="(isomorphic-to f)", f="", g=""):
    f = f or "(declare-input A real [2]) (declare-output B real [1])"
    g = g or "(declare-input C real [2]) (declare-output D real [1])"
    networks = f"(declare-network f {f}) (declare-network g {relation} {g})"
    Path("p.vnnlib").write_text(f"(vnnlib-version <2.0>) {networks} (assert (and {claims}))")


def run(model, rows):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {"x": np.float32(rows)})[0][:, 0].astype(float)


@pytest.fixture
def linear():
    """On the same input, g exceeds f by the second entry."""
    onnx.save(chain(([[1, 2]], [0])), "f.onnx")
    onnx.save(chain(([[1, 3]], [0])), "g.onnx")
    write(f"{SQUARE} {TIES['ordered'][0]} (>= D[0] (+ B[0] 1.5))")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("ties", "is_copy"), list(product(TIES, (False, True))))
def test_random_pairs_agree_with_brute_force(ties, is_copy, seed):
    rng, (claims, inputs_at) = np.random.default_rng(seed), TIES[ties]
    f = random_model(rng, (2, 5, 4, 1))
    g = f if is_copy else random_model(rng, (2, 6, 1))

    def gaps(points):
        first, second = inputs_at(points)
        return run(g, second) - run(f, first)

    def ask(gap, **options):
        write(f"{SQUARE} {claims} (> (- D[0] B[0]) {gap:.9f})", "(equal-to f)" * is_copy)
        return verifier.verify_spec(f, "p.vnnlib", other=None if is_copy else g, workers=1, **options)

    on_grid = gaps(np.array(list(product(np.linspace(0, 1, 81), repeat=3))))
    assert ask(on_grid.max() + 0.05 * np.ptp(on_grid) + 1e-3).verdict == "holds"
    found = ask(gap := on_grid.max() - 1e-3)
    assert found.verdict == "violated"
    x, (_, _, second, _) = np.array(found.counterexample.x), found.question["specification"]["tensors"]
    assert run(g, [x[second["positions"]]]) - run(f, [x[:2]]) > gap - 1e-5

    drawn = gaps(rng.random((100_000, 3)))
    share = np.mean(drawn > (gap := np.quantile(drawn, 0.8) + 1e-3))
    for eps, verdict in [(share + 0.05, "holds")] + [(share - 0.05, "violated")] * bool(share > 0.1):
        result = ask(gap, eps=eps, seed=seed)
        assert result.verdict == verdict
        assert result.probability.lower - 0.01 <= share <= result.probability.upper + 0.01


@pytest.mark.usefixtures("linear")
def test_a_counterexample_gives_every_tensor_of_both(verify):
    done = verify("spec f.onnx p.vnnlib --other g.onnx --result-file out.txt --report r.html")
    verdict, *lines = Path("out.txt").read_text().splitlines()
    assert (done.status, verdict) == (1, "sat")
    assert [lines[i] for i in (0, 3, 5, 8)] == ["A real [2]", "B real [1]", "C real [2]", "D real [1]"]
    a0, a1, b, c0, c1, d = (float(line) for line in lines if "real" not in line)
    assert (a0 <= c0, a1 == c1, d >= b + 1.5) == (True, True, True)
    assert (b, d) == pytest.approx((a0 + 2 * a1, c0 + 3 * c1))
    for text in (done.out, Path("r.html").read_text()):
        assert all(name in text for name in ("A[0]", "A[1]", "B[0]", "C[0]", "C[1]", "D[0]", "g.onnx"))


@pytest.mark.slow
@pytest.mark.usefixtures("linear")
def test_the_models_are_not_swapped_and_both_are_recorded(verify):
    result = json.loads(verify("spec g.onnx p.vnnlib --other f.onnx --json").out)
    assert result["verdict"] == "holds"
    assert (result["model"]["name"], result["question"]["other"]["name"]) == ("g.onnx", "f.onnx")
    assert result["question"]["input_names"] == ["A[0]", "A[1]", "C[0]"]


@pytest.mark.slow
@pytest.mark.usefixtures("linear")
def test_rows_of_data_are_joint_inputs(verify):
    np.save("rows.npy", [[0, 1, 1], [0, 0.25, 1], [1, 1, 1], [0.5, 0.5, 0.5]])
    done = verify("spec f.onnx p.vnnlib --other g.onnx --data rows.npy --eps 0.3 --require proof --json")
    assert (done.status, json.loads(done.out)["probability"]["upper"]) == (0, pytest.approx(0.25))


@pytest.mark.slow
@pytest.mark.usefixtures("linear")
def test_a_file_of_two_networks_may_come_from_a_pipe(verify):
    source, sink = os.pipe()
    with open(source), open(sink, "w") as file:
        file.write(Path("p.vnnlib").read_text())
        file.close()
        assert verify(f"spec f.onnx /dev/fd/{source} --other g.onnx --report r.html").status == 1


@pytest.mark.slow
@pytest.mark.parametrize(("least", "verdict"), [(1.9, "violated"), (2.1, "holds")])
def test_one_network_may_feed_another_of_a_different_size(least, verdict):
    feeding = f"{SQUARE} (<= -9 C[0] 9) (== C[0] B[0]) (>= D[0] {least})"
    write(feeding, "", g="(declare-input C real [1]) (declare-output D real [1])")
    f, g = chain(([[1, -3]], [0])), chain("Relu", ([[2]], [0]))
    assert verifier.verify_spec(f, "p.vnnlib", other=g).verdict == verdict


@pytest.mark.slow
@pytest.mark.parametrize("relation", ["equal-to", "isomorphic-to"])
@pytest.mark.parametrize("hidden_in", ["f", "g"])
@pytest.mark.parametrize(("least", "verdict"), [(0.5, "violated"), (1.5, "holds")])
def test_either_network_may_declare_a_hidden_tensor(relation, hidden_in, least, verdict):
    def tensors(name):
        kinds = {"A": "input", "B": "input", "H": "hidden", "S": "output", "D": "output"}
        return "".join(
            f"(declare-{kind} {letter}{name} real [2,3]" + ' "h"' * (letter == "H") + ")"
            for letter, kind in kinds.items()
            if letter != "H" or name == hidden_in
        )

    claims = [f"(>= H{hidden_in}[1,1] {least})"]
    for name, index in product("fg", map(list, np.ndindex(2, 3))):
        claims += [f"(<= -1 A{name}{index} {1 if name == hidden_in else 5}) (<= 2 B{name}{index} 3)"]
    write(" ".join(claims), f"({relation} f)", tensors("f"), tensors("g"))
    assert verifier.verify_spec(two_by_two(), "p.vnnlib", other=two_by_two()).verdict == verdict


@pytest.mark.slow
@pytest.mark.parametrize(("output", "status"), [("t0:0", 0), ("t0:1", 1)])
@pytest.mark.usefixtures("linear")
def test_the_second_models_output_can_be_chosen(verify, output, status):
    onnx.save(chain(([[0, 0], [1, 3]], [0, 0])), "g.onnx")
    assert verify(f"spec f.onnx p.vnnlib --other g.onnx --other-output {output}").status == status


@pytest.mark.parametrize(
    ("relation", "options", "says"),
    [
        ("(isomorphic-to f)", "", "give its model with --other"),
        ("(equal-to f)", "--other g.onnx", "g.onnx is not the same model as f.onnx"),
        ("(equal-to f)", "--other f.onnx --other-output t0", "leave --other-output out"),
        ("(equal-to f)", "--other-output t0", "no effect without --other"),
        ("(equal-to f)", "--arithmetic deployed", "two networks cannot be verified with --arithmetic"),
    ],
)
@pytest.mark.usefixtures("linear")
def test_refusals(verify, relation, options, says):
    write(SQUARE, relation)
    done = verify(f"spec f.onnx p.vnnlib {options}")
    assert done.status == 2
    assert says in done.err
