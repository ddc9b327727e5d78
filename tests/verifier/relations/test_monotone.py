"""`verify_monotone` against brute force, and on models that are monotone by construction."""

from functools import partial

import numpy as np
import pytest
from scipy import stats
from skl2onnx import to_onnx
from sklearn.tree import DecisionTreeRegressor

from tests.models import chain
from tests.verifier.relations import small
from verifier import Data, Independent, InputError, Normal, Uniform, verify_monotone

BOX = Uniform(0, 1)


def assert_shows_a_fault(model, result, column, sign):
    found = result.counterexample
    x, raised = np.array([found.x, found.x_prime])
    assert (np.sign(raised - x) == (np.arange(len(x)) == column)).all()
    assert sign * np.diff(small.run(model, np.array([x, raised]))[:, -1]) < 0
    assert found.replays


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_the_share_with_a_wrong_slope_agrees_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    rows = rng.random((small.DRAWS, 2))
    model, step = small.network(rng, rows, 1, ("Relu", "Tanh")[seed % 2]), np.array([5e-4, 0])
    changes = (small.run(model, rows + step) - small.run(model, rows - step))[:, 0]
    for way, sign in (("increasing", 1), ("decreasing", -1)):
        ask, truth = partial(verify_monotone, model, inputs=BOX, **{way: 0}), (sign * changes < 0).mean()
        for proves in (False, True):
            small.assert_measures(ask, truth, proves=proves)
        if truth:
            assert_shows_a_fault(model, ask(), 0, sign)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_discrete_input_is_raised_to_each_larger_value(seed):
    rng = np.random.default_rng(seed)
    rows = small.mixed_draws(rng)
    model = small.trees(rng, rows, classifies=False) if seed % 2 else small.network(rng, rows, 1)
    raised = [
        small.run(model, np.where((np.arange(4) == 2) & (rows < value), value, rows)) for value in (1, 2)
    ]
    fails = (np.min(raised, axis=0) < small.run(model, rows) - 1e-6)[:, 0]
    ask = partial(verify_monotone, model, increasing=2)
    for proves in (False, True):
        small.assert_measures(partial(ask, inputs=small.MIXED), fails.mean(), proves=proves)
    counted = ask(inputs=Data(rows[:300]), eps=0.999).probability
    assert counted.lower == counted.upper == fails[:300].mean()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_trees_are_tried_beyond_each_of_their_thresholds(seed):
    rng = np.random.default_rng(seed)
    rows = rng.random((small.DRAWS, 2))
    model, lowest = small.trees(rng, rows, classifies=False), np.inf
    for value in np.linspace(0, 1, 201):
        lowest = np.minimum(lowest, small.run(model, np.maximum(rows, [value, 0])))
    truth = (lowest < small.run(model, rows) - 1e-6).mean()
    small.assert_measures(partial(verify_monotone, model, inputs=BOX, increasing=0), truth, proves=False)


@pytest.mark.parametrize("activation", ["Relu", "Sigmoid"])
def test_non_negative_weights_are_proved_at_once_on_an_unbounded_region(activation):
    """The slope is exactly 0 wherever the ReLUs are off, so no bound with an allowance for rounding could show it."""
    rng = np.random.default_rng(0)
    first, *later = (np.abs(rng.normal(size=shape)) for shape in ((30, 20), (30, 30), (1, 30)))
    first[:, 1] *= -1
    first[:, 2:] = rng.normal(size=(30, 18))
    model = chain(
        *[part for w in (first, *later) for part in ((w, rng.normal(size=len(w))), activation)][:-1]
    )
    result = verify_monotone(model, increasing=0, decreasing=1, inputs=Normal(0, 1))
    assert (result.verdict, result.evidence, result.work.cells) == ("holds", "proof", 1)
    assert verify_monotone(model, increasing=[0, 1], inputs=Normal(0, 1)).verdict == "violated"


@pytest.mark.parametrize("width", [1e-3, 1e-6])
def test_a_narrow_dip_is_found(width):
    """The slope is 1, but -1 from 0.37 to a little after it."""
    model = chain(
        ([[1.0, 0]] * 3, [0, -0.37, -0.37 - width]), "Relu", ([[1.0, -2, 2]], [0]), dtype=np.float64
    )
    ask = partial(verify_monotone, model, increasing=0, inputs=BOX)
    found = ask().counterexample
    assert abs(found.x[0] - 0.37) <= 2 * width
    assert found.y_prime < found.y
    assert ask(eps=0.01, require="proof").verdict == "holds"


def test_a_dip_between_the_values_of_a_discrete_input_does_not_count():
    model = chain(([[1.0]] * 3, [0, -1.2, -1.4]), "Relu", ([[1.0, -2, 2]], [0]))
    assert verify_monotone(model, increasing=0, inputs=Independent([stats.randint(0, 4)])).evidence == "proof"
    assert verify_monotone(model, increasing=0, inputs=Independent([stats.randint(0, 4)]))
    assert verify_monotone(model, increasing=0, inputs=Uniform(0, 3)).verdict == "violated"


def test_a_drop_between_two_values_of_an_endless_law_is_not_stepped_over():
    """The slope is 1 at every whole number, and the output drops between 20 and 21."""
    model = chain(([[1.0]] * 3, [0, -20.2, -20.4]), "Relu", ([[1.0, -50, 50]], [0]))
    result = verify_monotone(model, increasing=0, inputs=Independent([stats.poisson(1)]), arithmetic="real")
    assert result.verdict == "violated"


@pytest.mark.parametrize(("law", "drop"), [(stats.norm(), 6), (stats.poisson(2), 100.5)])
def test_a_tree_that_drops_far_out_in_a_tail_counts(law, drop):
    rows = np.array([[-1.0], [1], [drop - 1], [drop + 1]], np.float32)
    model = to_onnx(DecisionTreeRegressor().fit(rows, [0, 1, 1, 0]), rows[:1])
    for eps in (0, 0.01):
        assert_shows_a_fault(
            model, verify_monotone(model, increasing=0, inputs=Independent([law]), eps=eps), 0, 1
        )


def test_the_longer_steps_in_the_file_are_not_blamed_on_rounding():
    """The output falls by 0.5 within 6e-5 of the inputs."""
    model = chain(([[1.0]] * 3, [0, -0.5, -0.50006]), "Relu", ([[1.0, -8192, 8192]], [0]))
    assert verify_monotone(model, increasing=0, inputs=BOX, eps=1e-3).verdict == "holds"


def test_no_rise_leaves_the_inputs():
    model = chain(([[1.0]] * 2, [0, -1 - 1e-7]), "Relu", ([[1.0, -2]], [0]), dtype=np.float64)
    assert (
        verify_monotone(model, increasing=0, inputs=Data([[0.5], [0.99]], bounds=(0, 1)), delta=0.1).verdict
        == "holds"
    )


def test_of_two_probabilities_the_second_is_watched():
    model = chain(([[1.0, 0], [2.0, -1]], [0, 0]), "Softmax")
    assert verify_monotone(model, increasing=0, decreasing=1, inputs=BOX).verdict == "holds"
    assert_shows_a_fault(model, verify_monotone(model, decreasing=0, inputs=BOX), 0, -1)


@pytest.mark.slow
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_booster_with_monotone_constraints_is_proved_and_one_without_is_refuted(library):
    import lightgbm
    import onnxmltools
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    rng = np.random.default_rng(0)
    rows = rng.random((1000, 5)).astype(np.float32)
    target = rows[:, 0] - rows[:, 1] * rows[:, 2] + rng.normal(size=1000) / 4
    kind = xgboost.XGBRegressor if library == "xgboost" else partial(lightgbm.LGBMRegressor, verbose=-1)
    for constraints, verdict in (((1, -1, 0, 0, 0), "holds"), ((0,) * 5, "violated")):
        fitted = kind(n_estimators=40, max_depth=4, monotone_constraints=constraints, n_jobs=1).fit(
            rows, target
        )
        model = getattr(onnxmltools, f"convert_{library}")(
            fitted, initial_types=[("x", FloatTensorType([None, 5]))]
        )
        result = verify_monotone(model, increasing=0, decreasing=1, inputs=BOX)
        assert (result.verdict, result.evidence) == (verdict, "proof")


def test_only_the_surroundings_of_rows_count_with_delta():
    model = chain(([[1.0]] * 2, [0, -0.6]), "Relu", ([[1.0, -2]], [0]))  # it falls from 0.6 on
    ask = partial(verify_monotone, model, increasing=0, inputs=Data([[0.25], [0.45]]))
    assert [ask(**more).verdict for more in ({}, {"delta": 0.1}, {"delta": 0.2})] == [
        "holds",
        "holds",
        "violated",
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "no input was named"),
        ({"increasing": 0, "decreasing": "0-1"}, "both increasing and decreasing"),
        ({"increasing": 2}, "out of range"),
        ({"increasing": 0, "inputs": Data(np.ones((3, 2)))}, "cannot rise"),
        ({"increasing": 0, "method": "smt"}, "not for monotonicity"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        verify_monotone(small.linear([1, 1]), **options)
