"""Measures each protected attribute by itself: its share of unfair inputs, and its groups' favourable rates.

Rows of data are counted. Other inputs are sampled or, if a proof is required and the law has certain masses, bounded.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from domains.rounding import down, up
from frontends.ir import Array
from frontends.product import product_of
from verifier.engine.clock import Clock
from verifier.fairness_results import AttributeRates, GroupRate
from verifier.probability.confidence import Tally
from verifier.probability.distributions.points import RowPoints
from verifier.properties.relations.fairness import Fairness, copy_with
from verifier.properties.relations.protected import Alternatives, Attribute
from verifier.properties.specification.question import Unsafe
from verifier.results import NOTHING_KNOWN, Evidence, Probability
from verifier.search.hotspots import hotspots
from verifier.search.loop import Outcome, Supervisor, search
from verifier.search.question import Question
from verifier.search.settings import Settings
from verifier.search.state import State
from verifier.search.targets.clauses import Clause
from verifier.search.targets.reading import UNKNOWN

_SAMPLING_SECONDS, _PROVING_SECONDS = 0.4, 1.0  # estimated, for each attribute and for each proved rate
_FEWEST_DRAWS, _MOST_DRAWS, _AT_ONCE = 256, 1 << 15, 1024
_WIDTH = 0.01


def rates_of(
    question: Fairness, outcome: Outcome, favourable: int | None, settings: Settings, clock: Clock
) -> Iterator[AttributeRates]:
    """Yield the rates of each attribute of a question that has had this `outcome`."""
    law, single, attributes = question.law, question.single, question.alternatives.attributes
    is_counted = isinstance(law, RowPoints)
    proves = settings.needs_proof and law.tight and not is_counted and question.graph is not None
    points = law.atoms() if isinstance(law, RowPoints) else _drawn(question, settings.seed)
    blocks = [block.astype(np.float64) for block in np.array_split(points, -(-len(points) // _AT_ONCE))]
    labels = np.concatenate([single.certain_labels(block) for block in blocks])
    alpha = (1 - settings.confidence) / sum(1 + len({*each.groups}) for each in attributes)

    def measured(hits: Array, doubts: Array) -> Probability:
        if not len(hits):  # a group so rare that it was not drawn
            return NOTHING_KNOWN
        if is_counted:
            return Probability(hits.mean().item(), hits.mean().item(), (hits | doubts).mean().item())
        (tally := Tally(alpha)).add(1.0, len(hits), int(hits.sum()), int((hits | doubts).sum()))
        return Probability(tally.lower(), hits.mean().item(), min(tally.upper(), 1.0))

    for attribute in attributes:
        alone = Fairness.of(single.network, law, 1.0, single.stated, Alternatives([attribute]))
        check = (alone := replace(alone, on_file=question.graph is None)).checks()[0]
        checked = [check(block, block, quick=True) for block in blocks]
        violates, doubtful = np.hstack([(each.violates, each.doubtful) for each in checked])
        share = measured(violates, doubtful)
        if (
            len(attributes) == 1
            and outcome.reached.evidence == "proof"
            and (proves or not outcome.reached.probability.upper)
        ):
            share = outcome.reached.probability
        elif proves:
            share = _proved(alone, settings, clock)
        if attribute.is_range and question.graph is None:
            share = replace(share, upper=1.0)
        names, groups = (
            np.array([*attribute.groups, ""])[attribute.place_of(points)] if attribute.groups else None,
            [],
        )
        for name in dict.fromkeys(attribute.groups if favourable is not None else ()):
            if proves:
                groups.append(
                    GroupRate(
                        name, _proved(_favoured(question, attribute, name, favourable), settings, clock)
                    )
                )
            else:
                own = labels[names == name]
                groups.append(GroupRate(name, measured(own == favourable, own == UNKNOWN)))
        spots = hotspots(points[violates][:1024], points[:4096])
        evidence: Evidence = "proof" if proves or is_counted else "statistical"
        yield AttributeRates(attribute.name, share, spots, tuple(groups), _ratio(groups), evidence)


def _drawn(question: Fairness, seed: int) -> Array:
    count = np.clip(_SAMPLING_SECONDS / question.checks()[0].pair_seconds, _FEWEST_DRAWS, _MOST_DRAWS)
    count = min(count, _FEWEST_DRAWS + (1 << 22) / len(question.units))
    pairs = question.law.draw_anywhere(int(count), np.random.default_rng([seed, 15]))
    return np.asarray(pairs.x_prime[pairs.accepted])


def _favoured(question: Fairness, attribute: Attribute, group: str, label: int | None) -> Unsafe:
    """Ask how likely a member of a group is to get a label. The inputs are independent, so all may join that group."""
    assert label is not None
    single = question.single
    member = copy_with(
        single.network, list(attribute.inputs), attribute.values[attribute.groups.index(group)]
    )
    return Unsafe(product_of([member]), question.law, 1.0, [Clause({}, single.stated.region(label))])


class _Briefly(Supervisor):
    def ends(self, state: State) -> bool:
        return state.spent > _PROVING_SECONDS


def _proved(question: Question, settings: Settings, clock: Clock) -> Probability:
    """Bound a probability as narrowly as the user has asked, or else as well as a little work can."""
    width, supervisor = (settings.width, Supervisor()) if settings.width < 1 else (_WIDTH, _Briefly())
    quiet = replace(settings, width=width, method="auto", diagnose=False, counterexamples=0, progress=None)
    return search(question, quiet, clock.part(clock.remaining / 2), supervisor).reached.probability


def _ratio(groups: Sequence[GroupRate]) -> Probability | None:
    """Bound the lowest rate divided by the highest."""
    rates = [each.probability for each in groups]
    if len(rates) < 2 or not (highest := max(each.upper for each in rates)):
        return None
    least, surely = min(each.lower for each in rates) / highest, max(each.lower for each in rates)
    most = min(each.upper for each in rates) / surely if surely else 1.0
    if least != most:
        least, most = max(float(down(least)), 0.0), min(float(up(most)), 1.0)
    estimates = [each.estimate for each in rates if each.estimate is not None]
    estimate = min(estimates) / max(estimates) if len(estimates) == len(rates) and max(estimates) else None
    return Probability(least, estimate, most)
