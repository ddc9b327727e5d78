"""A fault of monotonicity that lies far from the likely inputs, or among many trees, is not confirmed away."""

from functools import partial

import numpy as np
import pytest
from scipy import stats
from skl2onnx import to_onnx
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import verifier
from tests.models import chain
from tests.verifier.checker.forging import forged
from tests.verifier.checker.test_relations import assert_never_confirmed, claiming_holds, flipped
from verifier import Data, Independent, Uniform
from verifier.checker import thresholds as of_checker
from verifier.engine import thresholds as of_search

pytestmark = pytest.mark.slow


def dropping(at):
    """It has the slope 1, but falls by 200 between `at` + 0.2 and `at` + 0.4."""
    return chain(([[1.0]] * 3, [0, -at - 0.2, -at - 0.4]), "Relu", ([[1.0, -1000, 1000]], [0]))


def scaled_tree(places, values):
    rows = np.array(places, np.float32)[:, None]
    return to_onnx(make_pipeline(StandardScaler(), DecisionTreeRegressor()).fit(rows, values), rows[:1])


def assert_only_violated_is_confirmed(model, inputs, eps):
    result = verifier.verify_monotone(model, increasing=0, inputs=inputs, eps=eps, certificate=True)
    check = partial(verifier.check, network=model, arithmetic="real", seed=0, timeout=20)
    assert (result.verdict, check(result.certificate).outcome) == ("violated", "confirmed")
    for nodes in ([-2], [-1]):
        assert_never_confirmed(check, forged(result.certificate, claiming_holds(nodes)))


@pytest.mark.parametrize(("mean", "at"), [(2, 20), (100, 130)])
def test_an_endless_discrete_input_is_raised_to_its_own_values(mean, at):
    assert_only_violated_is_confirmed(dropping(at), Independent([stats.poisson(mean)]), 0.01)


def test_a_value_whose_chance_underflows_still_counts():
    assert_only_violated_is_confirmed(dropping(90), Independent([stats.binom(100, 1e-6)]), 0)


def test_a_step_of_a_tree_far_out_in_a_tail_counts():
    assert_only_violated_is_confirmed(
        scaled_tree([0, 1, 69, 71], [0, 1, 1, -1]), Independent([stats.expon()]), 0.01
    )


def test_no_threshold_is_left_out_of_a_large_ensemble(monkeypatch):
    for module in (of_search, of_checker):
        monkeypatch.setattr(module, "_MOST_NUMBERS", 16)
    places = np.arange(400) / 400
    model = scaled_tree(places, np.where(np.arange(400) == 321, -1, places))
    assert_only_violated_is_confirmed(model, Data([[0.1], [0.2], [0.95]]), 0.5)


def test_a_rise_to_between_two_values_is_no_counterexample():
    def edit(document):
        flipped("violated")(document)
        document["claims"][0]["counterexample"] = {"x": ["1"], "x_prime": ["7/5"]}

    model = chain(([[1.0]] * 4, [0, -1.2, -1.4, -1.6]), "Relu", ([[1.0, -8, 16, -8]], [0]))
    inputs = Independent([stats.poisson(2)])
    text = verifier.verify_monotone(
        model, increasing=0, inputs=inputs, certificate=True, timeout=1
    ).certificate
    assert_never_confirmed(partial(verifier.check, network=model), forged(text, edit))


def test_the_allowance_for_a_file_hides_no_wrong_slope():
    def edit(document):
        claiming_holds([-1])(document)
        document["claims"][0]["function"] = "file"

    model = chain(([[-3.0]], [1000]))
    result = verifier.verify_monotone(model, increasing=0, inputs=Uniform(0, 1), eps=0.01, certificate=True)
    assert_never_confirmed(partial(verifier.check, network=model), forged(result.certificate, edit))


def test_a_law_with_too_many_values_gives_no_traceback():
    model, inputs = chain(([[1.0]], [0])), Independent([stats.randint(0, 300_000)])
    result = verifier.verify_monotone(model, increasing=0, inputs=inputs, certificate=True, timeout=20)
    assert verifier.check(result.certificate, model, timeout=20).outcome != "refuted"
