"""Draws pairs from a proposal and gives them importance weights, whose mean is at most the violation probability."""

from typing import TYPE_CHECKING

import numpy as np

from domains.rounding import Array
from verifier.costs import priced
from verifier.probability.proposals import Proposal
from verifier.search.violation_check import ViolationCheck
from verifier.search.violations import Sample, Violations

if TYPE_CHECKING:
    from verifier.probability.distributions.latent import Latent


def draw_seconds(latent: "Latent") -> float:
    """Estimate the seconds to draw one pair from a proposal and compute its importance weight."""
    return priced(random_numbers=15 * latent.size)


def weighed_draws(
    check: ViolationCheck,
    latent: "Latent",
    proposal: Proposal,
    draws: int,
    rng: np.random.Generator,
    found: Violations | None = None,
) -> tuple[Array, float]:
    """Draw pairs. Return their log importance weights (-inf unless certain to violate) and the estimated seconds."""
    z, part = proposal.draw(draws, rng)
    with np.errstate(all="ignore"):
        image = latent(z, part)
        finite = np.isfinite(image.x).all(axis=1) & np.isfinite(image.x_prime).all(axis=1)
        usable = np.flatnonzero(image.accepted & np.isfinite(image.log_weight) & finite)
        checked = check(image.x[usable], image.x_prime[usable])
        hits = usable[checked.violates]
        logs = np.full(draws, -np.inf)
        logs[hits] = image.log_weight[hits] + proposal.log_weight(z[hits], part[hits])
        logs[hits] += np.log(latent.recount(part[hits], rng))
    if found is not None and len(hits):
        found.add(Sample(image.x, image.x_prime, part, logs).take(hits))
    return logs, priced(calls=200) + checked.seconds + draws * draw_seconds(latent)
