"""Decides whether enough cases were tested to trust that a metric meets its limit, and how many would be enough."""

from math import ceil, floor, inf, log10

from verifier.testing.blackbox.intervals import Estimate
from verifier.testing.blackbox.tester import MOST_CASES, Limit

FEWEST = 30
"""The number of cases that a gate needs if no interval can decide it: it allows no failure, or the metric has none."""

_HALVINGS = 12


def is_enough(estimate: Estimate, limit: Limit) -> bool:
    if rests_on_count(estimate, limit):
        return estimate.cases is None or estimate.cases >= FEWEST
    return _clears(estimate, limit)


def rests_on_count(estimate: Estimate, limit: Limit) -> bool:
    """Return whether a limit needs a minimum case count: if it allows no failures, or the estimate has no interval."""
    is_perfect = limit.max == estimate.lower == 0 or limit.min == estimate.upper == 1
    return (estimate.lower, estimate.upper) == (None, None) or (is_perfect and estimate.cases is not None)


def cases_needed(estimate: Estimate, limit: Limit) -> int | None:
    """Estimate how many cases would confirm the limit if the metric kept its value. Return None if too many."""
    if rests_on_count(estimate, limit):
        return FEWEST
    scaled, cases = estimate.scaled, estimate.cases
    if scaled is None or not cases:
        return None
    few, enough = 1.0, MOST_CASES / cases
    if enough <= 1 or not _clears(scaled(enough), limit):
        return None
    for _ in range(_HALVINGS):
        middle = (few * enough) ** 0.5
        few, enough = (few, middle) if _clears(scaled(middle), limit) else (middle, enough)
    step: int = 10 ** max(floor(log10(enough * cases)) - 1, 0)
    return ceil(enough * cases / step) * step


def _clears(estimate: Estimate, limit: Limit) -> bool:
    lower, upper = estimate.lower, estimate.upper
    return limit.allows(-inf if lower is None else lower) and limit.allows(inf if upper is None else upper)
