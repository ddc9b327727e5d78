"""The verifier's stopping rule, for plain Monte Carlo."""

from typing import Any

from verifier.probability.confidence import Tally

CONFIDENCE = 0.99


def bounds(draws: float, hits: float) -> tuple[float, float]:
    """Return the confidence interval for p. The counts may be expected values, and so need not be integers."""
    counts: tuple[Any, Any, Any] = (draws, hits, hits)
    tally = Tally(1 - CONFIDENCE)
    tally.add(1.0, *counts)
    return tally.lower(), min(tally.upper(), 1.0)


def verdict(draws: float, hits: float, eps: float) -> str:
    lower, upper = bounds(draws, hits)
    return "holds" if upper <= eps else "violated" if lower > eps else "unknown"


def draws_to_settle(p: float, eps: float) -> float:
    """Return how many draws decide p <= eps if violations occur at their expected rate. Needs 0 < eps != p."""
    few, enough = 1.0, 1e6 / eps
    while enough > 1.001 * few:
        draws = (few * enough) ** 0.5
        few, enough = (draws, enough) if verdict(draws, p * draws, eps) == "unknown" else (few, draws)
    return enough
