"""The largest radius at an eps: for each row in `local`, and for a whole distribution in `profile`."""

import threading
from functools import cache
from math import comb, factorial, log

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

import verifier
from tests.models import chain, random_model
from verifier.search.targets.radius_bounds import proved_radii

SIZE = 64
SUM = chain(([[0.0] * SIZE, [1.0] * SIZE], [0.0, -1.0]))  # label 1 if the inputs add up to more than 1
ROWS = np.repeat([[0.0], [-1 / SIZE]], SIZE, axis=1)  # their sums are 1 and 2 below that
EDGE = chain(([[0.0], [1.0]], [0.0, -0.5]))  # label 1 above 0.5


@cache
def true_radius(eps):
    """The radius at which uniform noise on each input raises their sum by 1 with chance eps, by Irwin and Hall."""

    def chance(radius):
        top, bottom = ((SIZE - 1 / radius) / 2).as_integer_ratio()
        terms = ((-1) ** j * comb(SIZE, j) * (top - j * bottom) ** SIZE for j in range(top // bottom + 1))
        return sum(terms) / (factorial(SIZE) * bottom**SIZE)

    return brentq(lambda radius: log(chance(radius) / eps), 1.1 / SIZE, 10)


@pytest.mark.parametrize("start", [1e-4, 0.29, 50])
@pytest.mark.parametrize(
    ("load", "most"),
    [
        (lambda r: r / 0.3, 8),
        (lambda r: (r / 0.3) ** 4, 8),
        (lambda r: r / 0.6 + (r / 0.3) ** 6 / 2, 12),
        (lambda r: 0.999 if r < 0.3 else 1e300, 24),
    ],
)
def test_few_bounds_find_where_the_load_reaches_one(load, most, start):
    tried = []
    found = list(proved_radii(lambda radius: tried.append(radius) or load(radius), start, np.inf))
    assert found == sorted(found)
    assert 0.3 / 1.01 <= found[-1] < 0.3
    assert len(tried) <= most


def test_the_radius_stops_at_the_widest_and_is_absent_if_nothing_is_proved():
    assert max(proved_radii(lambda radius: radius / 100, 0.01, 0.7)) == 0.7
    assert not list(proved_radii(lambda _: 2.0, 0.01, 0.7))


def test_each_row_gets_a_proved_radius_beside_its_worst_case():
    result = verifier.verify_local(SUM, ROWS, delta=0.02, eps=1e-9, largest_radius=True, workers=1)
    for margin, row in enumerate(result.rows, 1):
        assert 0.85 * true_radius(1e-9) < row.radius_at_eps / margin < true_radius(1e-9)
        assert margin / SIZE / 1.011 <= row.safe_radius <= margin / SIZE <= row.unsafe_radius
        assert (row.verdict, row.radius_evidence) == ("holds", "proof")


@pytest.mark.slow
def test_sampling_supports_a_larger_radius_unless_a_proof_is_required():
    asked = {"delta": 0.02, "eps": 0.05, "largest_radius": True, "timeout": 8, "workers": 1}
    (sampled,) = verifier.verify_local(SUM, ROWS[:1], **asked).rows
    (proved,) = verifier.verify_local(SUM, ROWS[:1], **asked, require="proof").rows
    assert (sampled.radius_evidence, proved.radius_evidence) == ("statistical", "proof")
    assert proved.radius_at_eps < 0.8 * true_radius(0.05) < sampled.radius_at_eps < true_radius(0.05)


@pytest.mark.slow
def test_with_few_inputs_whole_searches_find_the_radius():
    """A share (r - 0.25) / 2r of the ball lies past the edge, which is 0.25 at r = 0.5."""
    (row,) = verifier.verify_local(EDGE, [[0.25]], delta=1, eps=0.25, largest_radius=True, timeout=8).rows
    assert row.verdict == "violated"
    assert 0.45 < row.radius_at_eps <= 0.5
    assert 0.25 / 1.011 <= row.safe_radius <= 0.25


@pytest.mark.slow
def test_a_radius_that_only_the_real_function_keeps_is_not_reported():
    """In float32, adding nearly 2^24 rounds each input to a whole number. So a little noise turns 0.499 into 1."""
    first = np.eye(SIZE), np.full(SIZE, 2.0**24 - 8)
    back = np.eye(SIZE), np.full(SIZE, 8 - 2.0**24)
    model = chain(first, "Relu", back, ([[0.0] * SIZE, [1.0] * SIZE], [0.0, -16.0]))
    asked = {"delta": 0.01, "eps": 1e-6, "largest_radius": True, "timeout": 3, "workers": 1}
    row = np.repeat([[0.499, -0.1]], SIZE // 2, axis=1)
    (real,) = verifier.verify_local(model, row, **asked, arithmetic="real").rows
    (both,) = verifier.verify_local(model, row, **asked).rows
    assert real.radius_at_eps > 0.05
    assert both.radius_at_eps < 0.01


@pytest.mark.slow
def test_the_level_of_noise_around_rows_is_proved_at_tiny_eps_and_sampled_at_large():
    found = verifier.profile(
        SUM, property="label", inputs=verifier.Data(ROWS), eps=[0.02, 1e-9, 0], timeout=9
    )
    large, tiny, none = found.noise_curves[0].thresholds
    assert [each.evidence for each in (large, tiny, none)] == ["statistical", "proof", "proof"]
    # The second row is so much safer that p is about half of the first row's, and never more than all of it.
    assert 0.85 * true_radius(0.04) < large.delta < true_radius(0.04) < 1.01 * large.violated
    assert 0.85 * true_radius(1e-9) < tiny.delta < true_radius(2e-9) < tiny.violated
    assert 1 / SIZE / 1.011 <= none.delta <= 1 / SIZE < none.violated
    assert (bool(found), found.curves) == (True, ())


@pytest.mark.slow
def test_the_level_of_noise_over_a_distribution_is_bracketed():
    """Of the pairs within d, which have area 2d - d^2, an area d^2 straddles the edge. So p = 0.1 at d = 2 / 11."""
    found = verifier.profile(EDGE, property="label", eps=[0.1, 0], timeout=6)
    (curve,) = found.noise_curves
    level, never = curve.thresholds
    assert 0.9 * 2 / 11 < level.delta <= 2 / 11 < level.violated < 1.1 * 2 / 11
    assert (never.delta, bool(found)) == (None, False)
    assert "No delta is known to hold at eps 0. Even" in curve.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_verify_repeats_the_proof_of_a_level_of_noise(seed):
    rng = np.random.default_rng(seed)
    network, rows = verifier.load(random_model(rng, [SIZE, 24, 24, 3])), verifier.Data(rng.random((5, SIZE)))
    asked = {"property": "label", "inputs": rows, "eps": 1e-9, "timeout": 4, "workers": 1}
    (level,) = verifier.profile(network, **asked).noise_curves[0].thresholds
    result = verifier.verify(network, delta=level.delta, **asked)
    assert (level.evidence, result.verdict, result.evidence) == ("proof", "holds", "proof")


def test_an_interrupted_search_claims_no_radius():
    cancel = threading.Event()
    cancel.set()
    (curve,) = verifier.profile(SUM, property="label", inputs=verifier.Data(ROWS), cancel=cancel).noise_curves
    assert (curve.stopped, {each.delta for each in curve.thresholds}) == ("interrupted", {None})
    (row,) = verifier.verify_local(SUM, ROWS, delta=0.02, eps=1e-9, largest_radius=True, cancel=cancel).rows
    assert (row.verdict, row.radius_at_eps, row.radius_evidence, row.safe_radius) == ("unknown", 0, None, 0)


def test_normal_noise_has_a_deviation_that_holds_but_no_worst_case():
    """The sum has 8 times the deviation of each input."""
    rows, truth = verifier.Data(ROWS[:1], noise="normal"), 1 / 8 / norm.isf(1e-9)
    (row,) = verifier.verify_local(SUM, rows, delta=0.01, eps=1e-9, largest_radius=True, workers=1).rows
    assert 0.85 * truth < row.radius_at_eps < truth
    assert (row.radius_evidence, row.safe_radius, row.unsafe_radius) == ("proof", None, None)
    with pytest.raises(verifier.InputError, match="no worst case"):
        verifier.profile(SUM, property="label", inputs=rows, eps=[0.1, 0])


@pytest.mark.slow
def test_a_change_of_brightness_has_both_radii():
    """A change b adds 64 b to the sum. A quarter of those up to 2 / 64 are above 1 / 64."""
    rows = verifier.Data(ROWS[:1], noise="brightness")
    (row,) = verifier.verify_local(SUM, rows, delta=0.01, eps=0.25, largest_radius=True, timeout=10).rows
    assert 1 / 1.011 <= row.safe_radius * SIZE <= 1 < row.unsafe_radius * SIZE <= 1.011
    assert 1.8 < row.radius_at_eps * SIZE <= 2


@pytest.mark.parametrize(
    ("noise", "delta", "sign", "level", "truth"),
    [("contrast", 0.3, 1, 1.5, 0.8), pytest.param("shift", 2.1, -1, 0.5, 2.5, marks=pytest.mark.slow)],
)
def test_the_search_for_a_radius_goes_up_to_the_largest_change(noise, delta, sign, level, truth):
    """The label changes when the last pixel of a line passes the level. Four times delta is no possible change."""
    image = verifier.Data(np.tile([0.0] * 5 + [1.0] * 3, (1, 8, 1)), noise=noise)
    model = chain(([np.zeros(SIZE), sign * np.eye(SIZE)[7]], [0.0, -sign * level]))
    (row,) = verifier.verify_local(model, image, delta=delta, largest_radius=True, workers=1).rows
    assert truth / 1.011 <= row.safe_radius <= truth <= 1.001 * row.unsafe_radius


@pytest.mark.parametrize(("noise", "is_open"), [("uniform", True), ("contrast", False)])
def test_a_level_of_noise_with_nothing_known_above_it_has_a_note(monkeypatch, noise, is_open):
    """No change of contrast alters a flat row, so the largest one holds."""
    monkeypatch.setattr("verifier.search.targets.radius.Radii.refute", lambda *_: None)
    rows = verifier.Data(ROWS[:1], noise=noise)
    (curve,) = verifier.profile(SUM, property="label", inputs=rows, eps=1e-9, workers=1).noise_curves
    assert any("a much larger one may hold" in note for note in curve.notes) == is_open
    assert (curve.thresholds[0].delta < 1) == is_open
