"""Ties, cancellation and overflow in the real function."""

import numpy as np
import pytest

import verifier
from tests.models import chain, ramp

JUST_BELOW_2 = float(np.nextafter(2, 0))


@pytest.mark.parametrize("method", ["auto", "paper", "smt"])
@pytest.mark.parametrize(("k", "verdict"), [(2, "holds"), (JUST_BELOW_2, "violated")])
def test_a_tie_is_no_violation_and_one_rounding_more_is(method, k, verdict):
    result = verifier.verify(ramp(0.5), eps=0, k=k, delta=0.1, method=method)
    assert (result.verdict, result.evidence) == (verdict, "proof")


@pytest.mark.usefixtures("either_install")
@pytest.mark.parametrize("norm", ["inf", "1", "2"])
@pytest.mark.parametrize(("k", "verdict"), [(2, "holds"), (JUST_BELOW_2, "violated")])
def test_a_tie_across_a_kink_is_settled_in_every_norm(norm, k, verdict):
    model = chain(([[2.0, 0.0], [0.0, 1.0]], [-1.0, -0.5]), "Relu")
    result = verifier.verify(model, eps=0, k=k, delta=0.1, norm=norm)
    assert (result.verdict, result.evidence) == (verdict, "proof")


@pytest.mark.parametrize(("k", "verdict"), [(2, "holds"), (JUST_BELOW_2, "violated")])
def test_sampling_settles_ties_exactly(k, verdict):
    result = verifier.verify(ramp(0.5), eps=0.01, k=k, delta=0.1, method="sampling")
    assert (result.verdict, result.work.doubtful) == (verdict, 0)


@pytest.mark.parametrize("activation", ["Relu", "Softplus"])
@pytest.mark.parametrize(("k", "verdict"), [(1.5, "holds"), (0.5, "violated")])
def test_a_step_that_vanishes_in_the_rounding_of_a_large_output_is_still_measured(activation, k, verdict):
    model = chain(([[1.0]], [1e20]), activation, ([[1.0]], [0.0]))
    result = verifier.verify(model, eps=0.01, k=k, delta=1e-3, method="sampling", arithmetic="real")
    assert result.verdict == verdict
    assert verdict == "holds" or result.counterexample.confirmed


def test_a_tiny_range_before_a_huge_weight_is_not_lost_to_a_tolerance():
    model = chain(([[1e-12]], [-0.999e-12]), "Relu", ([[1e18]], [0.0]))
    result = verifier.verify(model, eps=0, k=1e5, delta=0.01)
    assert (result.verdict, result.evidence) == ("violated", "proof")
    assert result.counterexample.ratio > 1e5


@pytest.mark.parametrize("method", ["auto", "paper", "sampling"])
@pytest.mark.parametrize("activation", ["Relu", "Softplus"])
@pytest.mark.slow
def test_overflow_is_a_violation_in_the_file_and_never_holds_for_the_real_function(method, activation):
    huge = ([[1e200]], [0.0])
    model = chain(huge, activation, huge, activation, huge, dtype=np.float64)
    asked = {"eps": 0.1, "k": 1e300, "delta": 0.1, "method": method, "timeout": 1}
    # Softplus has neither exact arithmetic nor, in float64, a kernel in onnxruntime.
    verdict = {"Relu": "violated", "Softplus": "unknown"}[activation]
    assert [verifier.verify(model, **asked, arithmetic=a).verdict for a in ("auto", "real")] == [verdict] * 2


def test_outputs_that_are_not_numbers_violate():
    result = verifier.verify(chain(([[1.0]], [-0.5]), "Sqrt"), eps=0.1, k=1e9, delta=0.01)
    assert result.verdict == "violated"
    assert result.probability.lower <= 0.5 <= result.probability.upper


@pytest.mark.parametrize(
    ("k", "eps", "verdict"), [(3.5, 0.01, "holds"), (2, 0.01, "violated"), (2, 0, "violated")]
)
def test_a_graph_outside_the_ir_is_sampled_as_it_runs(k, eps, verdict):
    result = verifier.verify(chain(([[3.0]], [0.0]), "Asinh"), eps=eps, k=k, delta=0.1)
    assert (result.verdict, result.evidence) == (verdict, "statistical" if eps else "proof")
    assert "Asinh" in result.notes[0]
    assert (result.function, result.arithmetic) == ("file", "float32")
    assert verdict == "holds" or not result.counterexample.confirmed
