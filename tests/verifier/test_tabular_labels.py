"""Verdicts on the labels of exported tabular models, against brute force in plain onnxruntime."""

import numpy as np
import pytest
from scipy import stats

import verifier
from frontends.onnx import graphs
from tests import tabular

pytestmark = pytest.mark.slow

UNITS = {"age": 4.0, "city": 1.0, "income": 0.43, "plan": 1.0, "rooms": 0.5, "sex": 1.0}


def labels(model, frame):
    return tabular.run(model, frame)[0]


def neighbours(row, ages, incomes):
    """Copies of a data frame's one row, with every pair of these ages and incomes."""
    age, income = (each.ravel() for each in np.meshgrid(ages, incomes))
    return row.loc[row.index.repeat(len(age))].assign(age=age, income=income)


def assert_verdicts(result, changes):
    assert [row.verdict for row in result.rows] == ["violated" if each else "holds" for each in changes]
    assert {row.evidence for row in result.rows} == {"proof"}
    assert 0 < sum(changes) < len(changes)


@pytest.mark.parametrize(
    "name", ["forest", "forest of three", "boosting", "adaboost", "xgboost", "xgboost of three", "lightgbm"]
)
def test_local_robustness_of_an_ensemble(name):
    model, frame = tabular.ensemble(name), tabular.in_codes(tabular.loans())[:12]
    nodes = [given for node in model.graph.node if "nodes_values" in (given := graphs.attributes(node))]
    limits = np.float32([value for given in nodes for value in given["nodes_values"]])
    limits = np.unique([np.nextafter(limits, way * np.float32(1e9)) for way in (-1, 1)])

    def pieces(middle, reach):
        """A point in each interval between the thresholds."""
        return [middle - reach, middle + reach, *limits[np.abs(limits - middle) <= reach]]

    changes = []
    for number, row in frame.iterrows():
        near = neighbours(frame.loc[[number]], pieces(row.age, 4.2), pieces(row.income, 0.43))
        changes.append(len(set(labels(model, near))) > 1)
    units = list((UNITS | {"age": 4.2}).values())
    result = verifier.verify_local(model, data=frame, delta=1, input_units=units, fixed=[1, 3, 4, 5])
    assert_verdicts(result, changes)


@pytest.mark.parametrize(
    "name", ["one-hot", "whole categories", "network", "scaled trees", "imputed", "ordinal", "bins", "rare"]
)
def test_local_robustness_of_a_pipeline(name):
    model, frame = tabular.pipeline(name), tabular.loans()[:12]
    is_whole, changes = model.graph.input[0].type.tensor_type.elem_type == 7, []
    for number, row in frame.iterrows():
        ages = row.age + (np.arange(-4, 5) if is_whole else np.linspace(-4.8, 4.8, 49))
        near = neighbours(frame.loc[[number]], ages, row.income + np.linspace(-0.43, 0.43, 49))
        changes.append(len(set(labels(model, near))) > 1)
    units = list((UNITS | {"age": 4.8}).values())
    result = verifier.verify_local(
        model, data=frame.iloc[:, ::-1], delta=1, input_units=units, fixed=["rooms"]
    )
    assert_verdicts(result, changes)


def test_rows_on_the_thresholds_get_the_labels_that_the_file_gives():
    """XGBoost's thresholds are the incomes themselves, which float32 rounds."""
    model, frame = tabular.ensemble("xgboost"), tabular.in_codes(tabular.loans())
    network = verifier.load(model)
    on_edge = frame[network(frame).argmax(axis=1) != labels(model, frame)]
    assert len(on_edge)
    result = verifier.verify_local(model, data=on_edge, delta=1e-3, fixed=[1, 2, 3, 4, 5], input_units=1)
    assert [row.label for row in result.rows] == labels(model, on_edge).tolist()


def assert_bounds(model, inputs, x, x_prime, **options):
    share = (labels(model, x) != labels(model, x_prime)).mean()
    error = 4 * np.sqrt(share / len(x))
    for eps, verdict in ((share * 1.3, "holds"), (share / 1.3, "violated")):
        result = verifier.verify(model, property="label", inputs=inputs, delta=1, eps=eps, **options)
        assert result.verdict == verdict
        assert result.probability.lower - error <= share <= result.probability.upper + error


@pytest.mark.parametrize("name", ["one-hot", "scaled trees"])
def test_the_chance_of_two_labels_around_rows(name):
    frame, rng, count = tabular.loans(), np.random.default_rng(0), 40_000
    x = frame.sample(count, replace=True, random_state=0)
    x_prime = x.assign(
        age=x.age + np.rint(rng.uniform(-4, 4, count)), income=x.income + rng.uniform(-0.43, 0.43, count)
    )
    assert_bounds(tabular.pipeline(name), verifier.Data(frame), x, x_prime, input_units=list(UNITS.values()))


@pytest.mark.parametrize("name", ["whole categories", "scaled trees"])
def test_the_chance_of_two_labels_under_a_law(name):
    import pandas as pd

    rng, count = np.random.default_rng(0), 1_000_000
    shares = {
        "city": {"Oslo": 0.7, "Zürich": 0.3},
        "plan": {"02": 1},
        "rooms": {1: 0.2, 2: 0.8},
        "sex": {"male": 1},
    }
    numbers = {"age": stats.randint(20, 50), "income": stats.uniform(1, 4)}

    def draws():
        categories = {
            n: pd.Categorical.from_codes(rng.choice(len(s), count, p=list(s.values())), list(s))
            for n, s in shares.items()
        }
        return pd.DataFrame(categories | {n: law.rvs(count, random_state=rng) for n, law in numbers.items()})

    x, x_prime = draws(), draws()
    close = (x[list(shares)] == x_prime[list(shares)]).all(axis=1)
    close &= (abs(x.age - x_prime.age) <= 4) & (abs(x.income - x_prime.income) <= 0.43)
    inputs = verifier.Independent([*shares.values(), *numbers.values()], names=[*shares, *numbers])
    assert_bounds(tabular.pipeline(name), inputs, x[close], x_prime[close], input_units=list(UNITS.values()))
