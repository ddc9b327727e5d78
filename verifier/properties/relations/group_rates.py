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
from verifier.results import NOTHING_KNOWN, Evidence, Hotspot, Probability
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
_LOCATED = 1024  # violations, from which hotspots are found


class Rates:
    """Measures the attributes of a question that has had an `outcome`, on the same inputs for all."""

    def __init__(self, question: Fairness, outcome: Outcome, settings: Settings, clock: Clock) -> None:
        self._question, self._outcome, self._settings, self._clock = question, outcome, settings, clock
        law, attributes = question.law, question.alternatives.attributes
        self._is_counted = isinstance(law, RowPoints)
        self._proves = settings.needs_proof and question.has_proved_rate and not self._is_counted
        self._points = law.atoms() if isinstance(law, RowPoints) else _drawn(question, settings.seed)
        self._labels = np.concatenate([question.single.certain_labels(block) for block in self._blocks()])
        self._alpha = (1 - settings.confidence) / sum(1 + len({*each.groups}) for each in attributes)

    def of(self, attribute: Attribute, favourable: int | None) -> AttributeRates:
        share, spots = self._share(attribute)
        if attribute.is_range and self._question.graph is None:
            share = replace(share, upper=1.0)
        names = dict.fromkeys(attribute.groups)
        groups = [] if favourable is None else [self._group(attribute, name, favourable) for name in names]
        evidence: Evidence = "proof" if self._proves or self._is_counted else "statistical"
        return AttributeRates(attribute.name, share, spots, tuple(groups), _ratio(groups), evidence)

    def _share(self, attribute: Attribute) -> tuple[Probability, tuple[Hotspot, ...]]:
        question, outcome, points = self._question, self._outcome, self._points
        known = outcome.reached.probability
        is_known = len(question.alternatives.attributes) == 1 and outcome.reached.evidence == "proof"
        if is_known and known.lower == known.upper:
            return known, outcome.failures.hotspots if outcome.failures else ()
        alone = Fairness.of(
            question.single.network, question.law, 1.0, question.stated[0], Alternatives([attribute])
        )
        check = (alone := replace(alone, on_file=question.graph is None)).checks()[0]
        checked = (check(block, block, quick=True) for block in self._blocks())
        violates, doubtful = np.hstack([(each.violates, each.doubtful) for each in checked])
        spots = hotspots(points[violates][:_LOCATED], points[: 4 * _LOCATED])
        if not self._proves:
            return self._measured(violates, doubtful), spots
        return known if is_known and question.eps else _proved(alone, self._settings, self._clock), spots

    def _group(self, attribute: Attribute, name: str, favourable: int) -> GroupRate:
        if self._proves:
            favoured = _favoured(self._question, attribute, name, favourable)
            return GroupRate(name, _proved(favoured, self._settings, self._clock))
        labels = self._labels[np.array([*attribute.groups, None])[attribute.place_of(self._points)] == name]
        return GroupRate(name, self._measured(labels == favourable, labels == UNKNOWN))

    def _measured(self, hits: Array, doubts: Array) -> Probability:
        if not len(hits):  # a group so rare that it was not drawn
            return NOTHING_KNOWN
        if self._is_counted:
            return Probability(hits.mean().item(), hits.mean().item(), (hits | doubts).mean().item())
        (tally := Tally(self._alpha)).add(1.0, len(hits), int(hits.sum()), int((hits | doubts).sum()))
        return Probability(tally.lower(), hits.mean().item(), min(tally.upper(), 1.0))

    def _blocks(self) -> Iterator[Array]:
        return (
            self._points[at : at + _AT_ONCE].astype(np.float64)
            for at in range(0, len(self._points), _AT_ONCE)
        )


def _drawn(question: Fairness, seed: int) -> Array:
    count = np.clip(_SAMPLING_SECONDS / question.checks()[0].pair_seconds, _FEWEST_DRAWS, _MOST_DRAWS)
    count = min(count, _FEWEST_DRAWS + (1 << 22) / len(question.units))
    pairs = question.law.draw_anywhere(int(count), np.random.default_rng([seed, 15]))
    return np.asarray(pairs.x_prime[pairs.accepted])


def _favoured(question: Fairness, attribute: Attribute, group: str, label: int) -> Unsafe:
    """Ask how likely a member of a group is to get a label. The inputs are independent, so all may join that group."""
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
