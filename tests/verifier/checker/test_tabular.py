"""Certificates about tree ensembles, and about pipelines with encoders, are confirmed."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from skl2onnx import to_onnx
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import verifier
from tests.verifier.checker.forging import forged
from tests.verifier.checker.test_confirming import checked, summary
from tests.verifier.checker.test_relations import assert_never_confirmed, claiming_holds, flipped
from tests.verifier.relations import small
from tests.verifier.search.targets.conftest import spec  # noqa: F401
from verifier import Data, Independent, Uniform

SHARES = Independent(
    [{"north": 0.5, "south": 0.3, "west": 0.2}, stats.uniform(0, 1)], names=["region", "income"]
)


@pytest.fixture(scope="module")
def pipeline():
    """The label is 1 above an income that depends on the region."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"region": rng.choice(["north", "south", "west"], 400), "income": rng.random(400, np.float32)}
    )
    columns = ColumnTransformer(
        [("texts", OneHotEncoder(), ["region"]), ("numbers", StandardScaler(), ["income"])]
    )
    trees = GradientBoostingClassifier(n_estimators=8, max_depth=2, learning_rate=0.5, random_state=0)
    fitted = make_pipeline(columns, trees).fit(
        table, table.income > np.where(table.region == "south", 0.7, 0.4)
    )
    return to_onnx(fitted, table[:1]), table


@pytest.mark.slow
@pytest.mark.parametrize("norm", ["inf", "2"])
def test_each_row_of_a_pipeline_is_confirmed(pipeline, norm):
    model, table = pipeline
    asked = {"delta": 0.15, "norm": norm}
    found = checked(verifier.verify_local, model, Data(table[:8]), **asked)
    assert {(claim.verdict, claim.outcome) for claim in found.claims} == {
        ("holds", "confirmed"),
        ("violated", "confirmed"),
    }
    text = verifier.verify_local(model, Data(table[:2]), certificate=True, **asked).certificate
    assert verifier.check(text, model, property="local", inputs=Data(table[:2]), **asked).unmatched == ()


@pytest.mark.slow
@pytest.mark.parametrize(("eps", "verdict"), [(0.1, "holds"), (0.01, "violated"), (0, "violated")])
def test_labels_of_a_pipeline_under_a_law_of_categories(pipeline, eps, verdict):
    found = checked(
        verifier.verify, pipeline[0], property="label", eps=eps, delta=0.1, inputs=SHARES
    )  # p is near 0.05
    assert summary(found)[:2] == ("confirmed", verdict)


@pytest.mark.slow
def test_labels_that_differ_only_between_categories_never_violate(pipeline):
    inputs = Independent([{"north": 0.5, "south": 0.5}, stats.uniform(0.45, 0.2)], names=["region", "income"])
    asked = {"property": "label", "eps": 0, "delta": 0.1, "inputs": inputs}
    text = verifier.verify(pipeline[0], timeout=0.5, certificate=True, **asked).certificate
    found = verifier.check(forged(text, claiming_holds([0, -2, -2])), pipeline[0], **asked)
    assert summary(found) == ("confirmed", "holds", "proof")


@pytest.mark.parametrize(("eps", "verdict"), [(0.35, "holds"), (0.25, "violated")])
@pytest.mark.slow_except("0.35-*")
def test_the_unfair_share_of_a_pipeline_is_proved(pipeline, eps, verdict):
    found = checked(
        verifier.verify_fairness, pipeline[0], protected="region", eps=eps, inputs=SHARES, require="proof"
    )
    assert summary(found) == ("confirmed", verdict, "proof")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_specification_of_trees_is_confirmed_and_no_stricter_one(spec, seed):  # noqa: F811
    rng = np.random.default_rng(seed)
    model = small.trees(rng, rng.random((300, 4)), classifies=False)
    outputs = small.run(model, rng.random((50_000, 4))).astype(float)
    for level, eps, verdict in (
        (outputs.max() + 0.01, 0, "holds"),
        (outputs.max() - 0.01, 0, "violated"),
        (np.quantile(outputs, 0.8) + 1e-4, 0.3, "holds"),
    ):
        found = checked(verifier.verify_spec, model, spec(4, 1, f"(>= Y_0 {level:.9f})"), eps=eps)
        assert summary(found)[:2] == ("confirmed", verdict)
    text = verifier.verify_spec(
        model, spec(4, 1, f"(>= Y_0 {outputs.max() - 0.01:.9f})"), certificate=True
    ).certificate
    for kind in (-2, -3, -4):

        def edit(document, kind=kind):
            claiming_holds([kind])(document)
            document["claims"][0]["cases"] = [{"": {"linear": [["1"]]}}] * (kind == -3)

        assert_never_confirmed(partial(verifier.check, network=model, arithmetic="real"), forged(text, edit))


def test_a_jump_at_the_edge_of_the_support_has_no_probability():
    steps = np.array([[0], [1]], np.float32)
    model = to_onnx(DecisionTreeRegressor().fit(steps, [0, 1]), steps[:1])  # 1 above 1/2, and 0 up to it

    def edit(document):
        flipped("violated")(document)
        document["claims"][0]["counterexample"] = {"x": ["1/2"], "x_prime": ["51/100"]}
        document["question"]["distribution"]["low"] = 0.5

    for question in ({"k": 1}, {"property": "label", "decision": "threshold:0.5"}):
        result = verifier.verify(
            model, eps=0, delta=0.1, inputs=Uniform(0.6, 1), certificate=True, **question
        )
        assert summary(verifier.check(result.certificate, model)) == ("confirmed", "holds", "proof")
        assert verifier.check(forged(result.certificate, edit), model).outcome == "inconclusive"
