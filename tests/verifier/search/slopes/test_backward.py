"""The backward interpreter, and the regions that users get from it."""

from fractions import Fraction

import numpy as np
import pytest

import verifier
from tests.models import chain, random_model, spike
from tests.reference import evaluate, length, precise
from verifier.search.slopes import exact, strategies


def holds_pair(region, x, x_prime):
    point = [Fraction(value) for value in (*x, *x_prime)]
    rows = zip(region.coefficients, region.constants, region.strict, strict=True)
    sums = ((sum(c * point[place] for place, c in row) + constant, strict) for row, constant, strict in rows)
    return all(total > 0 if strict else total >= 0 for total, strict in sums)


def close_pairs(rng, network, k, norm):
    """(x, x', whether they violate), for pairs of the unit box within 0.2 of each other."""
    x = rng.random((150, network.input_size))
    x_prime = np.clip(x + rng.uniform(-0.2, 0.2, x.shape) / x.shape[1], 0, 1)
    for a, b in zip(x, x_prime, strict=True):
        jump = evaluate(network._graph, b) - evaluate(network._graph, a)
        yield a, b, length(jump, norm) > k * length(precise(b) - precise(a), norm)


def regions_and_pairs(seed, widths, norm, activation="Relu"):
    rng = np.random.default_rng(seed)
    network = verifier.load(random_model(rng, widths, activation))
    x, step = rng.random((500, widths[0])), 1e-3 * rng.normal(size=(500, widths[0]))
    jumps, steps = (np.linalg.norm(v, float(norm), axis=1) for v in (network(x + step) - network(x), step))
    k = float(np.quantile(jumps / steps, 0.7))
    result = verifier.verify(network, eps=0.01, k=k, delta=0.2, norm=norm, regions=True)
    pairs = list(close_pairs(rng, network, k, norm))
    assert 0 < sum(violates for *_, violates in pairs) < len(pairs)
    return result.regions, pairs


@pytest.mark.usefixtures("either_install")
@pytest.mark.parametrize(("seed", "norm"), [(0, "inf"), (1, "inf"), (2, "1"), (3, "1")])
@pytest.mark.slow_except("*0-inf*")
def test_in_a_polyhedral_norm_the_regions_are_exactly_the_violating_pairs(seed, norm):
    regions, pairs = regions_and_pairs(seed, [2, 3, 2], norm)
    assert all(region.exact for region in regions)
    for x, x_prime, violates in pairs:
        assert any(holds_pair(region, x, x_prime) for region in regions) == violates


@pytest.mark.usefixtures("either_install")
@pytest.mark.parametrize(
    ("widths", "norm", "activation"),
    [([2, 3, 2], "2", "Relu"), ([2, 40, 1], "inf", "Relu"), ([2, 3, 1], "inf", "Tanh")],
    ids=["relaxed ball", "too many cases", "curved"],
)
@pytest.mark.slow
def test_other_regions_enclose_the_violating_pairs_and_say_so(widths, norm, activation, monkeypatch):
    monkeypatch.setattr("verifier.search.regions._MOST_COORDINATES", 100)
    regions, pairs = regions_and_pairs(4, widths, norm, activation)
    assert not any(region.exact for region in regions)
    for x, x_prime, violates in pairs:
        assert not violates or any(holds_pair(region, x, x_prime) for region in regions)


@pytest.mark.usefixtures("either_install")
def test_past_the_cap_on_pieces_the_regions_only_grow(monkeypatch):
    monkeypatch.setattr(exact, "_MOST_PIECES", 3)
    regions, pairs = regions_and_pairs(0, [2, 3, 2], "inf")
    assert not any(region.exact for region in regions)
    for x, x_prime, violates in pairs:
        assert not violates or any(holds_pair(region, x, x_prime) for region in regions)


def test_a_proof_leaves_no_region():
    result = verifier.verify(spike([0.5], 0.1, 2), eps=0, k=2, delta=0.1, regions=True)
    assert (result.evidence, result.regions) == ("proof", ())


def needle_behind_a_seam(inputs):
    """Two neurons with one hyperplane cancel each other, and a third is steep in one corner.

    No box on that hyperplane is ever shown safe by bounds, so their mass stays above 1e-3.
    """
    ones = np.ones(inputs)
    hidden = ([3 * ones, ones, ones], [-3 * inputs / 2, -inputs / 2, 0.05 - inputs])
    return chain(hidden, "Relu", ([[50, -150, 50]], [0]))


@pytest.mark.usefixtures("either_install")
@pytest.mark.parametrize("inputs", [3, 5])
@pytest.mark.slow
def test_some_questions_are_decided_only_thanks_to_the_backward_step(inputs, monkeypatch):
    def ask(**options):
        question = {"eps": 3e-4, "k": 1, "delta": 0.01, "require": "proof"}
        return verifier.verify(needle_behind_a_seam(inputs), **question, **options)

    result = ask()
    assert (result.verdict, result.evidence) == ("holds", "proof")
    assert result.work.polyhedra > 0
    assert 0 < result.probability.upper <= 3e-4

    monkeypatch.setattr(strategies.Backward, "share", lambda _: 0.0)
    assert ask(timeout=2).verdict == "unknown"


@pytest.mark.usefixtures("either_install")
@pytest.mark.slow
def test_the_default_path_gives_z3_what_polyhedra_cannot_settle():
    """In the 2-norm, around rows: the ball touches the steep side in one point, and every polyhedron crosses it."""
    model = chain(([[3, 4]], [-5]), "Relu", ([[9.0]], [0.0]))
    rows = verifier.Data([[0.0, 0.0]])
    result = verifier.verify(model, eps=0, k=0.1, delta=1, norm=2, inputs=rows)
    assert (result.verdict, result.evidence) == ("holds", "proof")
    assert result.work.solver_calls > 0
