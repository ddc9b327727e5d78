"""Where a file gives its own label or action, that is the decision."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC

import verifier
from tests.frontends.onnx.models import build, session_of

EYE = np.eye(3, dtype=np.float32)
CONSTANTS = {
    "w": EYE,
    "first": EYE[:, :1],
    "third": EYE[:, 2:],
    "half": 0.5,
    "k": [1],
    "bias": [0.0, 0.3, 0.0],
}
CONSTANTS |= {"merging": [4, 4, 9], "names": [7, -1, 3], "ids": [2**60, 2**60 + 1, 2**60 + 2], "one": 1.0}
CONSTANTS |= {"torques": [[0.1, 0.2, 0.3]], "fine": 0.01}


def model_of(body, outputs):
    return build(f"s = MatMul(x, w) {body}", "float[N,3] x", outputs, **CONSTANTS)


def own_labels(model, rows):
    session = session_of(model)
    name = session.get_inputs()[0].name
    return [np.ravel(session.run(None, {name: np.float32([row])})[0]).item() for row in rows]


# Each has a row whose label changes within 0.05, and one whose label does not. Argmax of the float output has
# it the other way round, or gives both alike.
MODELS = {
    "argmin": ("y = ArgMin<axis=1>(s)", "int64 y, float s", "argmin", [0.9, 0.1, 0.12], [0.9, 0.88, 0.1]),
    "other scores": (
        "t = Add(s, bias) y = ArgMax<axis=1>(t)",
        "int64 y, float s",
        "argmax",
        [0.8, 0.5, 0],
        [0.5, 0.5, 0],
    ),
    "value head": (
        "y = ArgMax<axis=1>(s) v = MatMul(x, third)",
        "int64 y, float v",
        "argmax",
        [0.5, 0.5, 0],
        [1, 0, 0],
    ),
    "two heads": (
        "y = ArgMax<axis=1>(s) v = MatMul(x, third) p = MatMul(x, first)",
        "int64 y, float v, float p",
        "argmax",
        [0.5, 0.5, 0],
        [1, 0, 0],
    ),
    "as a float": (
        "i = ArgMin<axis=1>(s) y = Cast<to=1>(i)",
        "float y, float s",
        "argmin",
        [0.9, 0.1, 0.12],
        [1, 1, 0],
    ),
    "top k": ("v, y = TopK<largest=0>(s, k)", "int64 y, float s", "argmin", [0.9, 0.1, 0.12], [1, 1, 0]),
    "above": (
        "t = MatMul(x, first) y = Greater(t, half)",
        "bool y, float s",
        "threshold:0.5",
        [0.5, 0, 0],
        [0.9, 0.9, 0],
    ),
    "at least": (
        "t = MatMul(x, first) b = LessOrEqual(half, t) y = Cast<to=7>(b)",
        "int64 y, float s",
        "threshold:0.49999999",
        [0.5, 0, 0],
        [0.9, 0.9, 0],
    ),
    "renamed": (
        "i = ArgMin<axis=1>(s) y = Gather(names, i)",
        "int64 y, float s",
        "argmin",
        [0.9, 0.1, 0.12],
        [1, 1, 0],
    ),
    "merged": (
        "i = ArgMax<axis=1>(s) y = Gather(merging, i)",
        "int64 y, float s",
        "own",
        [0.5, 0, 0.5],
        [0.5, 0.5, 0],
    ),
    "last of a tie": (
        "y = ArgMin<axis=1, select_last_index=1>(s)",
        "int64 y, float s",
        "own",
        [1, 0, 0],
        [1, 1, 0],
    ),
    **{
        name: (body, f"{kind} y, float s", "own", [0.9, 0.1, 0.12], [1, 1, 0])
        for name, kind, body in [
            ("counted from 1", "float", "i = ArgMin<axis=1>(s) j = Add(i, k) y = Cast<to=1>(j)"),
            ("fractions", "float", "i = ArgMin<axis=1>(s) y = GatherElements<axis=1>(torques, i)"),
            ("huge", "int64", "i = ArgMin<axis=1, select_last_index=1>(s) y = Gather(ids, i)"),
            ("spelt", "string", "i = ArgMin<axis=1>(s) y = Cast<to=8>(i)"),
            ("integer scores", "int64", "t = Div(s, fine) q = Cast<to=6>(t) y = ArgMin<axis=1>(q)"),
        ]
    },
    "chosen": (
        "t = MatMul(x, first) b = Greater(t, half) y = Where(b, one, half)",
        "float y, float s",
        "own",
        [0.5, 0, 0],
        [0.9, 0.9, 0],
    ),
    "rounded": ("t = MatMul(x, first) y = Round(t)", "float y, float s", "own", [0.5, 0, 0], [0.9, 0.9, 0]),
}


@pytest.mark.parametrize(("body", "outputs", "rule", "near", "clear"), MODELS.values(), ids=MODELS)
@pytest.mark.slow_except("h*", "i*")
def test_the_rule_that_reproduces_the_label_is_found_or_the_label_is_sampled(
    body, outputs, rule, near, clear
):
    model = model_of(body, outputs)
    result = verifier.verify_local(model, [near, clear], delta=0.05, eps=0.01, certificate=True)
    assert (result.question["decision"], result.question["decision_output"]) == (rule, "y")
    assert [row.verdict for row in result.rows] == ["violated", "holds"]
    assert result.rows[1].function == ("file" if rule == "own" else "real")
    assert len(set(own_labels(model, [result.counterexample.x, result.counterexample.x_prime]))) == 2
    gate = {"property": "local", "eps": 0.01, "delta": 0.05, "inputs": verifier.Data([near, clear])}
    for expected in ({}, gate):
        checked = verifier.check(result.certificate, model, seed=0, **expected)
        assert [claim.outcome for claim in checked.claims] == ["confirmed"] * 2


def test_a_network_that_was_loaded_for_its_scores_still_decides_as_its_file_does():
    body, outputs, _, near, clear = MODELS["other scores"]
    network = verifier.load(model_of(body, outputs))
    assert [row.verdict for row in verifier.verify_local(network, [near, clear], delta=0.05).rows] == [
        "violated",
        "holds",
    ]
    box = verifier.Uniform(np.subtract(near, 0.05), np.add(near, 0.05))
    assert verifier.verify_global(network, delta=0.01, inputs=box).verdict == "violated"
    assert verifier.verify(network, property="label", eps=0.01, delta=0.05, inputs=box).verdict == "violated"


def test_a_stated_decision_is_kept_but_its_certificate_fails_a_gate_that_states_none():
    body, outputs, _, near, _ = MODELS["other scores"]
    model = model_of(body, outputs)
    result = verifier.verify_local(model, [near], delta=0.05, decision="argmax", certificate=True)
    assert (result.verdict, result.question["decision_output"]) == ("holds", None)
    gate = {"property": "local", "delta": 0.05, "inputs": verifier.Data([near])}
    assert verifier.check(result.certificate, model, **gate, decision="argmax")
    with pytest.raises(verifier.InputError, match="is about the outputs"):
        verifier.check(result.certificate, model, **gate)


@pytest.mark.parametrize(
    ("body", "outputs", "output", "message"),
    [
        (
            "t = Add(s, bias) y = ArgMax<axis=1>(t)",
            "int64 y, float s",
            "s",
            "argmax of 't'.*leave out --output",
        ),
        (
            "y = ArgMax<axis=1>(s) z = ArgMin<axis=1>(s)",
            "int64 y, int64 z, float s",
            (),
            r"several.*\(y, z\)",
        ),
        ("y = Greater(s, half)", "bool y, float s", (), "not one label"),
    ],
)
def test_argmax_is_never_assumed_against_the_file(body, outputs, output, message):
    network = verifier.load(model_of(body, outputs), output=output)
    with pytest.raises(verifier.InputError, match=message):
        verifier.verify_local(network, [[0.1, 0.2, 0.9]], delta=0.01)


ESTIMATORS = {
    "logistic": (LogisticRegression(), "argmax"),
    "perceptron": (MLPClassifier((4,), solver="lbfgs", random_state=0), "argmax"),
    "support vectors": (LinearSVC(), "argmax"),
    "forest": (RandomForestClassifier(3, max_depth=2, random_state=0), "argmax"),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("classes", [("no", "yes"), (5, -1, 2)], ids=["texts", "numbers"])
@pytest.mark.parametrize(("estimator", "rule"), ESTIMATORS.values(), ids=ESTIMATORS)
def test_the_rate_of_a_scikit_learn_export_is_that_of_its_label_output(estimator, rule, classes):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (200, 2)).astype(np.float32)
    model = to_onnx(
        estimator.fit(x, np.array(classes)[((x[:, 0] + 1) / 2 * len(classes)).astype(int)]),
        x[:1],
        target_opset=17,
    )
    row = np.array([0.1, 0.0])
    own, *others = own_labels(model, [row, *(row + rng.uniform(-0.5, 0.5, (3000, 2)))])
    rate = np.mean([label != own for label in others])
    result = verifier.verify_local(model, [row], delta=0.5, eps=rate / 2, confidence=0.9999)
    assert (result.verdict, result.question["decision"]) == ("violated", rule)
    assert result.probability.lower <= rate <= result.probability.upper


def test_a_chosen_output_is_never_dropped_for_a_label_without_a_rule():
    network = verifier.load(model_of(*MODELS["merged"][:2]), output="s")
    with pytest.raises(verifier.InputError, match="no rule on s is known"):
        verifier.verify(network, property="label", eps=0.1, delta=0.1)


def test_probabilities_that_are_not_numbers_violate_though_the_label_is_steady():
    body = "t = Add(s, lead) y = ArgMax<axis=1>(t) e = Exp(t) n = ReduceSum(e) p = Div(e, n)"
    model = build(f"s = Relu(x) {body}", "float[N,3] x", "int64 y, float p", lead=[200.0, 0.0, 0.0])
    assert verifier.verify(model, property="label", eps=0.01, delta=0.1).verdict == "violated"


def test_labels_may_be_negative():
    x = np.random.default_rng(0).normal(size=(100, 2)).astype(np.float32)
    model = to_onnx(
        IsolationForest(n_estimators=5, random_state=0).fit(x), x[:1], target_opset={"": 17, "ai.onnx.ml": 3}
    )
    result = verifier.verify_local(model, [[0.0, 0.0]], delta=5)
    assert (result.counterexample.label, result.counterexample.label_prime) == (1, -1)


def test_generation_looks_for_changes_of_the_files_own_label():
    body = "r = Relu(s) t = MatMul(r, w) y = ArgMin<axis=1>(t)"
    model, seeds = model_of(body, "int64 y, float t"), np.array([[0.9, 0.1, 0.12], [0.2, 0.9, 0.21]])
    made = verifier.generate_tests(model, seeds, bounds=(0, 1), max_change=0.05)
    assert made.finds == 2
    assert all(a != b for a, b in zip(own_labels(model, seeds), own_labels(model, made.inputs), strict=True))
