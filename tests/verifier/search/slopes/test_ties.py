"""Values that are delta apart up to rounding are close, for sampling, for counterexamples and for proofs."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import verifier
from tests.models import chain

STEEP = chain(([[5.0]], [0.0]))


def listed(values):
    return stats.rv_discrete(values=(values, np.full(len(values), 1 / len(values))))()


def drawn(values):
    return verifier.Sampler(
        lambda count, rng: rng.choice(values, (count, 1)), bounds=(min(values), max(values))
    )


@pytest.mark.parametrize("law", [listed, drawn])
@pytest.mark.parametrize(
    "grid",
    [np.arange(11) / 10, 1000 + np.arange(11) / 10, (np.arange(11) / 10).astype(np.float32).astype(float)],
    ids=["near 0", "far from 0", "float32"],
)
def test_all_neighbours_on_a_grid_are_close(law, grid):
    result = verifier.verify(STEEP, eps=0.6, k=1, delta=0.1, inputs=law(grid))
    assert result.verdict == "violated"
    assert result.probability.lower <= 20 / 31 <= result.probability.upper


@pytest.mark.parametrize("law", [listed, drawn])
def test_a_gap_that_rounding_does_not_explain_is_not_close(law):
    result = verifier.verify(STEEP, eps=0.35, k=1, delta=0.1, inputs=law([0.1, 0.2, 0.300000001]))
    assert result.probability.lower <= 2 / 5 <= result.probability.upper < 4 / 7


@pytest.mark.parametrize(("eps", "evidence"), [(0.01, "statistical"), (0, "proof")])
@pytest.mark.parametrize(
    "question",
    [
        {"inputs": listed([0.3, 0.4]), "delta": 0.1},
        {"inputs": stats.bernoulli(0.5), "delta": 1 / 3, "input_units": 3},
    ],
)
def test_a_tie_is_a_counterexample(question, eps, evidence):
    result = verifier.verify(STEEP, eps=eps, k=1, **question)
    assert (result.verdict, result.evidence) == ("violated", evidence)


@pytest.mark.parametrize("law", [listed, drawn])
@pytest.mark.parametrize("method", ["auto", "paper", "smt"])
def test_what_the_exact_analyses_keep_includes_the_ties(law, method):
    question = {"eps": 0.1, "k": 1, "delta": 0.1, "inputs": law([0.3, 0.4])}
    result = verifier.verify(STEEP, **question, method=method, regions=True)
    assert result.verdict == ("unknown" if method == "smt" else "violated")
    assert any(holds_pair(region, (0.3, 0.4)) for region in result.regions)


def holds_pair(region, pair):
    rows = zip(region.coefficients, region.constants, region.strict, strict=True)
    sums = ((sum(c * Fraction(pair[i]) for i, c in row) + constant, strict) for row, constant, strict in rows)
    return all(total > 0 if strict else total >= 0 for total, strict in sums)
