"""Models as ONNX files and as Python functions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import verifier
from tests.suites import TABLE, fair, people

FRAME = pd.DataFrame(people(1500))


@pytest.mark.slow_except("kind0-options0")
@pytest.mark.parametrize("options", [{}, {"zipmap": False}])
@pytest.mark.parametrize("kind", [LogisticRegression(), DecisionTreeClassifier(max_depth=4)])
def test_a_matrix_model_scores_as_it_does_in_scikit_learn(desk, kind, options):
    inputs = FRAME[["age", "income"]].to_numpy(np.float32)
    model = kind.fit(inputs, FRAME["outcome"])
    Path("m.onnx").write_bytes(
        to_onnx(model, inputs[:1], options=options, target_opset=17).SerializeToString()
    )
    run = desk.run("correctness", subject=TABLE + 'columns = ["age", "income"]', model='onnx = "m.onnx"')
    assert run.metrics["accuracy"] == pytest.approx(model.score(inputs, FRAME["outcome"]))
    assert desk.cases()[0]["predictions"][0]["confidence"] == pytest.approx(
        model.predict_proba(inputs[:1]).max(), abs=1e-5
    )
    with pytest.raises(verifier.InputError, match="the model has 2"):
        desk.run("correctness", model='onnx = "m.onnx"')


def test_a_pipeline_gets_its_columns_by_name(desk):
    inputs = FRAME[["income", "region", "sex"]]
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["region", "sex"]), remainder="passthrough"),
        LogisticRegression(),
    )
    model.fit(inputs, FRAME["outcome"])
    Path("m.onnx").write_bytes(
        to_onnx(model, inputs[:1].astype({"income": "float32"}), target_opset=17).SerializeToString()
    )
    assert desk.run("correctness", model='onnx = "m.onnx"').metrics["accuracy"] == pytest.approx(
        model.score(inputs, FRAME["outcome"])
    )


@pytest.mark.slow_except("list")
@pytest.mark.parametrize(
    "wrap",
    [
        list,
        tuple,
        iter,
        np.array,
        pd.Series,
        lambda labels: np.array(labels)[:, None],
        lambda labels: pd.DataFrame({"label": labels}),
    ],
)
def test_a_function_may_return_any_sequence(desk, wrap):
    desk.module.predict = lambda rows: wrap(list(map(fair, rows)))
    assert desk.run("correctness", "min = 1").status == "passed"


def test_a_function_that_raises_on_some_rows_loses_only_those(desk):
    run = desk.run("correctness", "min = 0", lambda row: fair(row | {"debt": row["debt"] + 0}))
    assert (run.status, run.cases.errored) == ("error", FRAME["debt"].isna().sum())
    assert "TypeError" in run.examples[0]["explanation"]["text"]


def test_a_module_beside_the_suite_is_found_and_what_it_prints_is_no_result(desk):
    Path("sub").mkdir()
    Path("sub/beside.py").write_text(
        "print('loading')\ndef predict(rows):\n    print('asked')\n"
        "    return ['good' if row['income'] > 42 else 'bad' for row in rows]\n"
    )
    desk.write(
        "[properties.correctness]\nmin = 0.1",
        subject=TABLE.replace("train", "../train"),
        model='python = "beside:predict"',
    )
    Path("suite.toml").rename("sub/suite.toml")
    done = desk.verify("test sub/suite.toml --json")
    assert (done.status, done.json["status"], "asked" in done.err) == (0, "passed", True)
