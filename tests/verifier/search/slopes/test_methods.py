"""The default path, the paper's algorithm and z3 on the same random questions."""

import os
from collections import Counter

import numpy as np
import pytest

import verifier
from tests.models import random_model
from tests.reference import evaluate, length, precise

ORDERS = {"inf": np.inf, "2": 2, "1": 1}


def random_question(seed):
    """k is a little to either side of the steepest slope that a sample shows, so both verdicts are common."""
    rng = np.random.default_rng(seed)
    widths = [rng.integers(1, 4), *[[4], [3], [2, 2], [3, 2]][seed % 4], rng.integers(1, 3)]
    network = verifier.load(random_model(rng, widths, rng.choice(["Relu", "Relu", "LeakyRelu", "Abs"])))
    norm = list(ORDERS)[seed % 3]
    x, step = rng.random((2000, widths[0])), 1e-4 * rng.choice([-1, 0, 1, 0.4], (2000, widths[0]))
    jumps, steps = (np.linalg.norm(v, ORDERS[norm], axis=1) for v in (network(x + step) - network(x), step))
    k = np.max(jumps[steps > 0] / steps[steps > 0]) * rng.choice([0.9, 0.99, 1.01, 1.2])
    inputs = verifier.Normal(0.5, 0.3) if seed % 5 == 0 else verifier.Uniform(0, 1)
    return network, {"k": k, "delta": rng.choice([0.01, 0.3]), "norm": norm, "inputs": inputs, "timeout": 120}


def assert_violates(network, pair, question):
    step = length(precise(pair.x_prime) - precise(pair.x), question["norm"])
    jump = length(evaluate(network._graph, pair.x_prime) - evaluate(network._graph, pair.x), question["norm"])
    assert 0 < step <= question["delta"]
    assert jump > question["k"] * step


def applies(method, network, question):
    """Polyhedra hold the 2-norm only in one dimension, and a relaxation of it cannot settle eps = 0."""
    polyhedral = question["norm"] != "2" or network.input_size == network.output_size == 1
    return method != "paper" or polyhedral


@pytest.mark.usefixtures("either_install")
@pytest.mark.parametrize("batch", range(int(os.environ.get("BATCHES", 1))))
@pytest.mark.slow
def test_each_method_decides_95_percent_and_no_two_proofs_conflict(batch):
    asked, decided, answers = Counter(), Counter(), Counter()
    for seed in range(40 * batch, 40 * batch + 40):
        network, question = random_question(seed)
        proved = set()
        for method in ("auto", "paper", "smt"):
            if applies(method, network, question):
                result = verifier.verify(network, eps=0, method=method, **question)
                asked[method] += 1
                if result.evidence == "proof":
                    decided[method] += 1
                    proved.add(result.verdict)
                if result.verdict == "violated":
                    assert_violates(network, result.counterexample, question)
        assert len(proved) <= 1, f"proofs conflict for seed {seed}"
        answers.update(proved)
    print(f"decided {dict(decided)} of {dict(asked)}: {dict(answers)}")
    assert min(answers["holds"], answers["violated"]) >= 10
    assert all(decided[method] >= 0.95 * count for method, count in asked.items())


@pytest.mark.parametrize("method", ["auto", "paper"])
@pytest.mark.parametrize("seed", [1, 2, 5, 6, 9, 10])
@pytest.mark.slow
def test_the_methods_that_measure_p_agree_with_plain_sampling(seed, method):
    network, question = random_question(seed)
    question |= {"k": 0.7 * question["k"], "confidence": 1 - 1e-6}
    rough = verifier.verify(network, eps=0.5, method="sampling", **question).probability
    for eps, verdict in ((min(1.3 * rough.upper, 1), "holds"), (0.7 * rough.lower, "violated")):
        result = verifier.verify(network, eps=eps, method=method, seed=1, **question)
        assert result.verdict == verdict
        assert result.probability.lower <= rough.upper
        assert result.probability.upper >= rough.lower
