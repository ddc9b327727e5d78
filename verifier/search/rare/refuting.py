"""Shows that rare violations are more probable than the limit eps, by importance sampling where they lie."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from verifier.costs import priced
from verifier.probability.proposals import Proposal
from verifier.search.rare.allowance import FEW_INPUTS, Allowance
from verifier.search.rare.guide import Guide, Resumable
from verifier.search.rare.learning import Learned, Learner
from verifier.search.rare.weighing import draw_seconds, weighed_draws
from verifier.search.state import SLICE_SECONDS, State
from verifier.search.strategies import LEADING, Sampling

if TYPE_CHECKING:
    from verifier.probability.distributions.latent import Latent

_SHARE = 0.03
_FIRST_GRANT = 0.1  # estimated seconds, to find one violating pair
_LEAST_SAVING = 4.0  # if sampling needs fewer estimated seconds, learning a proposal cannot repay its cost
_WITHIN_REACH = 30.0
_LEARNING = 4.0  # the scheduling weight until success is near, low enough to leave sampling its share
_MOST_COMPONENTS = 64
_MOST_FAILURES = 3  # in a row
_OVERLAP = 3.0


class Refuting:
    """A strategy that refutes a property by adaptive importance sampling. It has priority only when near success."""

    def __init__(
        self, state: State, sampling: Sampling, guide: Callable[[np.random.Generator], Guide]
    ) -> None:
        self._state, self._sampling, self._rng = (
            state,
            sampling,
            np.random.default_rng([state.settings.seed, 3]),
        )
        self._guide, self._many_inputs = guide(self._rng), state.question.dimension > FEW_INPUTS
        self._allowance = Allowance(state, sampling, _SHARE, _FIRST_GRANT if self._many_inputs else 0.0)
        self._work: Iterator[float] | None = self._run()
        self._found: list[Learned] = []
        self._reached = 0.0
        self._on_course = False
        self._next_seconds = 0.01 + 16 * state.check.pair_seconds

    def share(self) -> float:
        if self._work is None or not self._guide.is_ready:
            return 0.0
        if self._on_course:
            return LEADING
        may_pay = self._sampling.remaining > _LEAST_SAVING and self._allowance.covers(self._next_seconds)
        return _LEARNING if may_pay else 0.0

    def step(self) -> float:
        seconds, state = 0.0, self._state
        while self._work is not None:
            if (cost := next(self._work, None)) is None:
                self._work = None
                break
            self._allowance.charge(0.0 if self._on_course else cost)
            seconds += cost
            if seconds >= SLICE_SECONDS or not self.share() or state.bets.lower > state.question.eps:
                break
        return seconds

    def _run(self) -> Resumable[None]:
        state, guide, eps = self._state, self._guide, self._state.question.eps
        yield from guide.first_violation()
        attempt_seconds = max(1.0, guide.network.seconds(4000))
        self._allowance.grant += _MOST_FAILURES * attempt_seconds if self._many_inputs else 0.0
        yield priced(imports=1)  # the allowance pays for SciPy before it is loaded
        if (latent := state.question.law.latent()) is None:
            return
        learner = Learner(state.question, latent, guide, self._rng)
        for turn in count():
            starts, temperature = yield from guide.starts(learner, turn)
            failures = 0
            for start in starts:
                least = max(eps / 1024, self._reached / _MOST_COMPONENTS)
                learned = yield from learner.learn(start, temperature, least)
                failures += 1
                if learned is not None and learned.mass >= least:
                    heaviest_first = sorted([*self._found, learned], key=lambda each: -each.mass)
                    self._found = heaviest_first[:_MOST_COMPONENTS]
                    # A long bet can wait until the other starts have been tried, since they may shorten it.
                    self._reached = max(self._reached, (yield from self._bet(latent, attempt_seconds)))
                    # Components that cover the same violations add to the hope, but not to what is reached.
                    if _MOST_COMPONENTS * learned.mass >= eps and self._hoped < _OVERLAP * min(
                        self._reached, eps
                    ):
                        self._allowance.grant, failures = self._allowance.grant + attempt_seconds, 0
                if failures == _MOST_FAILURES:
                    break
            if self._reached > eps:
                yield from self._bet(latent, _WITHIN_REACH)

    @property
    def _hoped(self) -> float:
        return sum(learned.mass for learned in self._found)

    def _bet(self, latent: "Latent", patience: float) -> Resumable[float]:
        """Importance-sample from the learned Gaussians, while `patience` more seconds look likely to refute eps.

        Return the estimated violation probability.
        """
        state, eps = self._state, self._state.question.eps
        mirror = (
            state.question.law.moving.any() and not state.question.law.around_rows
        )  # x and x' can be swapped
        if 8 * self._hoped < eps:
            return self._hoped
        components = [component for component, _ in self._found]
        components += [component.mirrored(latent.step) for component in components if mirror]
        shares = np.sqrt(np.resize([mass for _, mass in self._found], len(components)))
        proposal = Proposal(components, shares, state.question.law.parts)
        each = state.check.pair_seconds + draw_seconds(latent)
        state.bets.next_round()
        while True:
            draws = int(np.clip(0.03 / each, 128, 2048))
            logs, seconds = weighed_draws(
                state.check, latent, proposal, draws, self._rng, state.weighed_violations
            )
            state.bets.add(logs)
            if len(state.weighed_violations) and not state.witnesses.found:
                seconds += state.witnesses.offer(
                    *state.weighed_violations.sample().take(slice(4))[:2], drawn=True
                )
            needed = state.bets.draws_to_pass(eps) * each
            self._on_course = needed < min(self._sampling.remaining, patience)
            yield seconds
            if not self._on_course:
                return state.bets.mean
