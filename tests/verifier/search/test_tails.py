"""Tail bounds, in the search and in the checker: they hold as often as they say, and they prove what they should."""

import json
from fractions import Fraction
from math import comb, factorial, log

import numpy as np
import pytest
from scipy.special import ndtr

import verifier
from domains.interval import Interval
from frontends.ir.rectify import with_windows
from tests.models import chain
from tests.reference import random_image_graph
from tests.verifier.checker.forging import asking, forged
from verifier import Data, Mixture, Normal, Uniform
from verifier.checker import components as checker_components
from verifier.checker.graphs import with_pools
from verifier.checker.question import Reader
from verifier.checker.substitution import Substitution
from verifier.checker.tails import Likely
from verifier.engine.crown.forms import Forms
from verifier.engine.crown.noise import UniformNoise
from verifier.engine.crown.tails import TailBounds
from verifier.probability.distributions.law import Closeness
from verifier.search import partition

SIZE = 36
RNG = np.random.default_rng(0)
# Inputs on a bound, near one, and far from both.
ROWS = RNG.choice([0.0, 0.004, 0.5, 0.97, 1.0], (2, SIZE), p=[0.4, 0.05, 0.3, 0.05, 0.2])
FACTOR = RNG.normal(size=(SIZE, SIZE)) / 60
COV = FACTOR @ FACTOR.T + 1e-3 * np.eye(SIZE)
LAWS = {
    "rows": (Data(ROWS, bounds=(0, 1)), "inf", 0.1),
    "rows in 2-balls": (Data(ROWS), "2", 0.4),
    "rows in cut 2-balls": (Data(ROWS, bounds=(0, 1)), "2", 0.4),
    "normal noise": (Data(ROWS, noise="normal"), "2", 0.05),
    "clipped normal noise": (Data(ROWS, bounds=(0, 1), noise="normal"), "inf", 0.05),
    "normal noise in the 1-norm": (Data(ROWS, bounds=(0, 1), noise="normal"), "1", 0.05),
    "uniform": (Uniform(0.4, 0.6), "inf", 0.15),
    "uniform in the 1-norm": (Uniform(0.4, 0.6), "1", 1.0),
    "normal": (Normal(0.5, 0.05), "2", 0.4),
    "correlated": (Normal(np.full(SIZE, 0.5), cov=COV), "inf", 0.01),
    "mixture": (Mixture([1, 3], [Normal(0.5, 0.05), Normal(0.52, 0.04)]), "inf", 0.02),
    "correlated mixture": (Mixture([1, 1], [Normal(0.5, 0.05), Normal(np.zeros(SIZE), cov=COV)]), "2", 0.05),
}


def small_model(rng, activation="Relu", outputs=2):
    first = rng.normal(size=(12, SIZE)) / 3
    hidden = (first, rng.normal(size=12) / 4 - first.sum(axis=1) / 2), activation
    second = (rng.normal(size=(8, 12)) / 2, rng.normal(size=8) / 4), activation
    return chain(*hidden, *second, (rng.normal(size=(outputs, 8)), np.zeros(outputs)))


def law_of(name):
    distribution, norm, delta = LAWS[name]
    return distribution._pair_law(Closeness(delta, norm, np.ones(SIZE), np.zeros(SIZE, bool)))


def checkers_law(name):
    distribution, norm, delta = LAWS[name]
    model = chain((np.zeros((1, SIZE)), [0.0]))
    ask = {"eps": 0.5, "k": 1, "delta": delta, "norm": norm, "inputs": distribution, "certificate": True}
    return Reader(json.loads(verifier.verify(model, **ask).certificate), verifier.load(model)).law


def searchs_bounds(graph, name, probability):
    """Returns the ranges of the outputs and the shortest steps, which together fail with at most `probability`."""
    components = law_of(name).components()
    every = np.arange(len(components.weights))
    surprise = components.excess + np.log(components.weights * len(every) * 2 / probability)
    bounds = TailBounds.of(with_windows(graph), components.noise(every), surprise)
    list(bounds.build(map))
    shortest = components.shortest(every, surprise) if components.shortest else 0 * surprise
    return bounds.outputs(np.arange(2 * graph.output_size)), shortest


def checkers_bounds(graph, name, probability):
    law = checkers_law(name)
    count = checker_components.count_of(law)
    with np.errstate(all="ignore"):
        sets = [Likely(checker_components.component(law, n), probability / count) for n in range(count)]
        ends = [Substitution(with_pools(graph), each).outputs(both_ends=True) for each in sets]
    return Interval(*map(np.array, zip(*ends, strict=True))), np.array([each.shortest for each in sets])


def check_against_draws(name, bounds_of, graphs, levels, draws):
    law = law_of(name)
    pairs = law.draw_anywhere(draws, np.random.default_rng(1))
    x, x_prime = pairs.x[pairs.accepted], pairs.x_prime[pairs.accepted]
    lengths = np.linalg.norm(x_prime - x, float(LAWS[name][1]), axis=1)
    for graph in graphs:
        y, y_prime = graph(x), graph(x_prime)
        for level in levels:
            ranges, shortest = bounds_of(graph, name, level)
            assert (ranges.upper - ranges.lower < 400 * np.ptp(y_prime, axis=0)).all()
            if law.around_rows:
                inside = ranges[pairs.part].contains(y_prime).all(axis=1) & (lengths >= shortest[pairs.part])
            else:
                inside = (
                    (ranges[:, None].contains(y) & ranges[:, None].contains(y_prime)).all(axis=2).any(axis=0)
                )
            assert 1 - inside.mean() <= level


def linear_graph(rng):
    """Its bounds are nearly tight. One output shows a wrong mean, and the other a wrong variance."""
    weights = np.array([np.where(ROWS[0] < 0.5, 1.0, -1.0), rng.normal(size=SIZE)])
    return verifier.load(chain((weights, [0.0, 0.0])))._graph


@pytest.mark.parametrize("bounds_of", [searchs_bounds, checkers_bounds])
@pytest.mark.parametrize("name", LAWS)
def test_outputs_leave_their_ranges_no_more_often_than_stated(name, bounds_of):
    rng = np.random.default_rng(2)
    graphs = linear_graph(rng), verifier.load(small_model(rng))._graph
    check_against_draws(name, bounds_of, graphs, [0.3], 2000)


@pytest.mark.slow
@pytest.mark.parametrize("bounds_of", [searchs_bounds, checkers_bounds])
@pytest.mark.parametrize("name", LAWS)
def test_the_same_down_to_one_in_ten_thousand(name, bounds_of):
    rng = np.random.default_rng(3)
    graphs = [verifier.load(small_model(rng, kind))._graph for kind in ("Relu", "Tanh", "LeakyRelu")]
    check_against_draws(name, bounds_of, [linear_graph(rng), *graphs], [0.3, 1e-2, 1e-4], 60_000)


@pytest.mark.parametrize("bounds_of", [searchs_bounds, checkers_bounds])
def test_the_same_through_convolutions_and_pools(bounds_of):
    graph = random_image_graph(np.random.default_rng(4), side=7, inputs=SIZE)
    check_against_draws("rows", bounds_of, [graph], [0.3], 2000)


def uniform_tail(terms, gap):
    """The exact chance that a sum of uniform numbers on [0, 1] is within `gap` of its largest value."""
    gap = Fraction(gap)
    return sum((-1) ** i * comb(terms, i) * (gap - i) ** terms for i in range(int(gap) + 1)) / factorial(
        terms
    )


@pytest.mark.parametrize("terms", [4, 16, 60, 400])
@pytest.mark.parametrize("chance", [1e-3, 1e-13])
def test_the_bound_on_a_sum_of_uniform_numbers_is_above_its_exact_tail_and_near_it(terms, chance):
    noise = UniformNoise.on(Interval(np.zeros((1, terms)), np.ones((1, terms))))
    (reach,) = noise.reach(Forms(np.ones((1, terms)), np.zeros(1, int)), np.array([-log(chance)]))
    assert chance / 200 < uniform_tail(terms, terms / 2 - reach) <= chance


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("neurons", [1, 30])
@pytest.mark.parametrize(("row", "low", "high"), [(0.5, 0.375, 0.625), (0.0, 0.0, 0.125), (1.0, 0.875, 1.0)])
def test_a_neuron_that_wakes_rarely_is_never_missed(row, low, high, neurons, together):
    """A neuron wakes where 16 inputs, its own or the same for all, are nearly as far from the row as they can be."""
    sign, end = (-1, low) if row == high else (1, high)
    weights = sign * np.kron(np.eye(neurons), np.ones(16))[[0] * neurons if together else slice(None)]
    biases = np.full(neurons, 2 * (high - low) - sign * 16 * end)
    model = chain((weights, biases), "Relu", (np.ones((1, neurons)), [0.0]), dtype=np.float64)
    p, shape = float(1 - (1 - uniform_tail(16, 2)) ** (1 if together else neurons)), (1, 16 * neurons)
    ask = {"delta": 0.125, "property": "label", "decision": "threshold:0", "arithmetic": "real"}
    ask |= {"inputs": Data(np.full(shape, row), bounds=(0, 1)), "require": "proof"}
    proved = verifier.verify(model, eps=1e5 * p, **ask)
    assert (proved.verdict, proved.evidence) == ("holds", "proof")
    assert p <= proved.probability.upper
    noise = UniformNoise.on(Interval(np.full(shape, low), np.full(shape, high)))
    bounds = TailBounds.of(with_windows(verifier.load(model)._graph), noise, np.array([-log(0.999 * p)]))
    list(bounds.build(map))
    assert bounds.outputs(np.arange(2)).upper[0, 0] > 1e-3


def half_space(size, level):
    """Label 1 where the inputs' sum, in units of its root, is above `level`."""
    return chain((np.full((1, size), size**-0.5), [-level]), dtype=np.float64)


ON_HALF_SPACES = {"property": "label", "decision": "threshold:0", "delta": 1.0}


@pytest.mark.parametrize("most_coordinates", [partition.MOST_COORDINATES, 1000])
def test_rows_that_are_proved_are_not_sampled(most_coordinates, monkeypatch):
    monkeypatch.setattr(partition, "MOST_COORDINATES", most_coordinates)
    rows = np.full((2000, 100), -2.0)
    rows[7] = -0.5  # five deviations from the boundary: too near for a proof at this eps
    result = verifier.verify(
        half_space(100, 0), eps=1e-7 / 2, inputs=Data(rows, noise="normal"), **ON_HALF_SPACES
    )
    assert result.verdict == "holds"
    assert ndtr(-5) / 2000 <= result.probability.upper
    assert result.work.samples < 0.01 / 1e-7


def test_the_rows_that_are_left_give_the_probability_of_all():
    rows = np.full((1000, 100), -2.0)
    rows[[3, 500]] = -0.3
    result = verifier.verify(
        half_space(100, 0), eps=1e-7, inputs=Data(rows, noise="normal"), **ON_HALF_SPACES
    )
    assert result.verdict == "violated"
    assert result.probability.lower <= 2 * ndtr(-3) / 1000 <= result.probability.upper


@pytest.mark.slow_except("rows")
@pytest.mark.parametrize("name", LAWS)
def test_a_proof_for_labels_is_confirmed_by_the_checker(name):
    distribution, norm, delta = LAWS[name]
    # The boundary can be reached, but only far out in the tail.
    signs = np.resize([1.0, -1.0], (1, SIZE))
    level = {"rows": 3.0, "uniform": 3.5, "uniform in the 1-norm": 3.5}.get(name, 8.0)
    level += (ROWS @ signs.T).max() if isinstance(distribution, Data) else 0
    model = chain((signs, [-level]), "Relu", ([[1.0]], [-1e-3]))
    ask = {"eps": 1e-9, "delta": delta, "norm": norm, "inputs": distribution, "decision": "threshold:0"}
    result = verifier.verify(model, property="label", certificate=True, **ask)
    assert (result.verdict, result.evidence) == ("holds", "proof")
    checked = verifier.check(result.certificate, model, require="proof", property="label", **ask)
    assert (checked.outcome, checked.unmatched) == ("confirmed", ())


@pytest.mark.parametrize("name", ["rows", "clipped normal noise", "uniform", "normal", "mixture"])
def test_a_proof_of_a_slope_ignores_a_steep_neuron_in_the_tail(name):
    distribution, norm, delta = LAWS[name]
    signs = np.resize([1.0, -1.0], SIZE)
    level = (ROWS @ signs).max() + 3.2 if isinstance(distribution, Data) else 3.5
    model = chain(([signs, np.eye(SIZE)[0]], [-level, 9.0]), "Relu", ([[1e3, 1.0]], [0.0]))
    eps, k = (1e-3, 200) if name == "clipped normal noise" else (1e-5, 4)
    ask = {"eps": eps, "k": k, "delta": delta, "norm": norm}
    result = verifier.verify(model, inputs=distribution, certificate=True, require="proof", **ask)
    assert (result.verdict, result.evidence) == ("holds", "proof")
    assert result.probability.upper > 0
    assert verifier.check(result.certificate, model).outcome == "confirmed"


@pytest.mark.parametrize(
    "inputs", [None, Normal(0.5, 0.2), Mixture([1, 1], [Normal(0.5, 0.2), Normal(0.4, 0.1)])]
)
def test_a_specification_is_proved_unlikely_to_fail(inputs, tmp_path):
    lines = [f"(declare-const X_{i} Real)(assert (<= 0 X_{i} 1))" for i in range(100)]
    (path := tmp_path / "sum.vnnlib").write_text(
        "\n".join([*lines, "(declare-const Y_0 Real)(assert (>= Y_0 0))"])
    )
    result = verifier.verify_spec(half_space(100, 7.2), path, eps=1e-9, inputs=inputs, certificate=True)
    assert (result.verdict, result.evidence) == ("holds", "proof")
    assert verifier.check(result.certificate, half_space(100, 7.2), require="proof").outcome == "confirmed"


def test_each_row_of_a_local_question_gets_its_own_proof():
    rows, model = np.array([np.full(100, -0.8), np.full(100, -0.2)]), half_space(100, 0)
    ask = {"delta": 1.0, "eps": 1e-9, "decision": "threshold:0", "certificate": True}
    result = verifier.verify_local(model, Data(rows, noise="normal"), **ask)
    assert [(row.verdict, row.evidence) for row in result.rows] == [
        ("holds", "proof"),
        ("violated", "statistical"),
    ]
    claims = verifier.check(result.certificate, model).claims
    assert [(claim.outcome, claim.tail_mass > 0) for claim in claims] == [
        ("confirmed", True),
        ("confirmed", False),
    ]


@pytest.fixture(scope="module")
def certificate():
    inputs = Data(np.full((4, 100), -0.8), noise="normal")
    ask = {"eps": 1e-9, "inputs": inputs, "certificate": True} | ON_HALF_SPACES
    return verifier.verify(half_space(100, 0), **ask).certificate


def outcome(certificate, edit):
    return verifier.check(forged(certificate, edit), half_space(100, 0), require="proof").outcome


def listing(tails):
    return lambda document: document["claims"][0].update(tails=tails)


def test_more_noise_is_not_confirmed(certificate):
    assert outcome(certificate, asking(delta=1.01)) == "confirmed"
    assert outcome(certificate, asking(delta=1.35)) == "inconclusive"


@pytest.mark.parametrize("tails", [[[0, 1e-10]] * 4, [[row, 1e-17] for row in range(4)], []])
def test_a_row_that_is_left_out_or_given_too_little_stays_open(certificate, tails):
    assert outcome(certificate, listing(tails)) == "inconclusive"


@pytest.mark.parametrize(
    "tails", [[[row, 3e-10] for row in range(4)], [[4, 1e-10]], [[-1, 1e-10]], [[0, -1.0]], [[0]], "all"]
)
def test_a_list_that_is_too_generous_or_malformed_is_refused(certificate, tails):
    with pytest.raises(verifier.InputError, match="refused"):
        outcome(certificate, listing(tails))


@pytest.mark.parametrize("bounds_of", [searchs_bounds, checkers_bounds])
def test_a_row_that_is_a_hair_from_a_bound_has_its_ball_cut(bounds_of, monkeypatch):
    """The gap underflows in units of delta. Nearly all steps go up, so the inputs' sum is usually about 18."""
    monkeypatch.setitem(LAWS, "hair", (Data(np.full((1, SIZE), 5e-324), bounds=(0, 100)), "2", 4.0))
    ranges, _ = bounds_of(verifier.load(chain((np.ones((1, SIZE)), [0.0])))._graph, "hair", 0.3)
    assert ranges.upper[0, 0] > 20


@pytest.mark.parametrize("rows", [1, 2])
def test_a_proof_reaches_an_eps_below_the_allowance_for_underflow(rows):
    inputs = Data(np.full((rows, 100), -3.3), noise="normal")
    result = verifier.verify(half_space(100, 0), eps=1e-200, inputs=inputs, timeout=5, **ON_HALF_SPACES)
    assert (result.verdict, result.evidence) == ("holds", "proof")


@pytest.mark.parametrize("number", [False, True, 0.0])
def test_only_a_whole_number_names_a_part(certificate, number):
    with pytest.raises(verifier.InputError, match="no part of the distribution"):
        outcome(certificate, listing([[number, 1e-10]]))


@pytest.mark.parametrize("name", ["rows", "rows in 2-balls", "clipped normal noise"])
def test_the_checker_bounds_the_length_of_a_step_as_well_as_the_search(name):
    """With few inputs, the shortest likely step depends strongly on its share of eps."""
    components, chance = law_of(name).components(), 1e-3
    searched = components.shortest(np.arange(1), np.array([-log(chance / 8)]))
    part = checker_components.component(checkers_law(name), 0)
    assert Likely(part, chance / len(ROWS)).shortest >= 0.999 * searched[0] > 0
