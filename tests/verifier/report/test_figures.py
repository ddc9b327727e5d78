import random
from decimal import Decimal
from math import inf, nextafter

from verifier.report.wording import figures


def test_bounds_are_short_and_rounded_outward():
    assert figures.bounds(0.0123456, 0.02, 0.0456123, 0.5) == ("0.0123", "0.02", "0.0457")
    assert figures.bounds(0.0, None, 0.1, 0.1) == ("0", None, "0.1")


def test_printed_bounds_never_cross_eps():
    rng = random.Random(0)
    for _ in range(3000):
        eps = float(f"{rng.random() * 10.0 ** -rng.randint(0, 12):.{rng.randint(1, 17)}g}")
        near = [eps, nextafter(eps, 0), nextafter(eps, inf)]
        near += [eps * (1 + rng.uniform(-1, 1) * 10.0 ** -rng.randint(0, 15)) for _ in range(4)]
        lower, estimate, upper = sorted(rng.choices(near, k=3))
        low, middle, high = map(Decimal, figures.bounds(lower, estimate, upper, eps))
        limit = Decimal(figures.exact(eps))
        assert float(low) <= lower <= upper <= float(high)
        assert low <= middle <= high
        assert (low > limit, high > limit) == (lower > eps, upper > eps)


def test_a_ratio_just_over_k_shows_as_over():
    assert figures.against(10.00000012, 10) == "10.0000001"
    assert figures.against(12.3456, 10) == "12.35"


def test_close_values_show_their_difference():
    assert figures.apart(0.123456789, 0.9) == ("0.12346", "0.9")
    assert figures.apart(1000.00000123, 1000.00000456) == ("1000.00000123", "1000.00000456")


def test_confidence_is_not_rounded_up_to_certainty():
    assert [figures.percent(c) for c in (0.9, 0.99, 0.999999999)] == ["90%", "99%", "99.9999999%"]
