"""Shows that rare violations are more probable than the limit eps, by importance sampling around steep points."""

from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from verifier.costs import priced
from verifier.probability.proposals import Component, Proposal
from verifier.search.slopes.rare.allowance import FEW_INPUTS, Allowance
from verifier.search.slopes.rare.climbing import GradientAscent, Resumable, Slopes
from verifier.search.slopes.rare.learning import Learned, Learner
from verifier.search.slopes.rare.probing import offer
from verifier.search.slopes.rare.weighing import draw_seconds, weighed_draws
from verifier.search.slopes.state import SlopeState
from verifier.search.state import SLICE_SECONDS
from verifier.search.strategies import LEADING, Sampling

if TYPE_CHECKING:
    from verifier.probability.distributions.latent import Latent

_SHARE = 0.03
_FIRST_GRANT = 0.1  # estimated seconds, to find one violating pair
_WITHIN_REACH = 30.0
_MOST_COMPONENTS = 64
_MOST_FAILURES = 3

_TEMPERATURES = (0.05, None, 1.0, None, 0.3)
"""The smoothing of the network that guides each attempt in turn. None starts from a point found by ascent."""


class Refuting:
    """A strategy that refutes a property by adaptive importance sampling. It has priority only when near success."""

    def __init__(self, state: SlopeState, sampling: Sampling, seed: int) -> None:
        self._state, self._sampling, self._rng = state, sampling, np.random.default_rng([seed, 3])
        self._many_inputs = state.question.law.moving.sum() > FEW_INPUTS
        self._allowance = Allowance(state, sampling, _SHARE, _FIRST_GRANT if self._many_inputs else 0.0)
        self._work: Iterator[float] | None = self._run()
        self._found: list[Learned] = []
        self._reached = 0.0
        self._on_course = False
        self._next_seconds = 0.01 + 16 * state.check.pair_seconds

    def share(self) -> float:
        if self._work is None:
            return 0.0
        return LEADING if self._on_course or self._allowance.covers(self._next_seconds) else 0.0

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
        state, ascent, turns = self._state, GradientAscent(self._state.question, self._rng), count()
        while not state.witnesses.found:
            yield from self._steep_points(ascent, next(turns))
        attempt_seconds = max(1.0, ascent.network.seconds(4000))
        self._allowance.grant += _MOST_FAILURES * attempt_seconds if self._many_inputs else 0.0
        yield priced(imports=1)  # the allowance pays for SciPy before it is loaded
        if (latent := state.question.law.latent()) is None:
            return
        learner = Learner(state.question, latent, ascent.network, self._rng)
        for turn in count():
            starts, temperature = yield from self._starts(learner, ascent, turn)
            failures = 0
            for start in starts:
                before = self._reached
                least = max(state.question.eps / 1024, before / 64)
                learned = yield from learner.learn(start, temperature, least)
                if learned is not None and learned.mass >= least:
                    heaviest_first = sorted([*self._found, learned], key=lambda each: -each.mass)
                    self._found = heaviest_first[:_MOST_COMPONENTS]
                    self._reached = max(before, (yield from self._bet(latent, mirror=not ascent.pinned)))
                if 16 * (self._reached - before) >= state.question.eps >= before:  # a good way nearer to eps
                    self._allowance.grant += attempt_seconds
                elif (failures := failures + 1) == _MOST_FAILURES:
                    break

    def _starts(
        self, learner: Learner, ascent: GradientAscent, turn: int
    ) -> Resumable[tuple[list[Component], float]]:
        """Return initial Gaussians for fitting a proposal, and how much to smooth the network during the fit."""
        temperature = 0.2 * (turn % 3 == 2) if ascent.pinned else _TEMPERATURES[turn % len(_TEMPERATURES)]
        if temperature is not None:
            return (yield from learner.nearest(temperature)), temperature
        steep = yield from self._steep_points(ascent, turn, to_the_top=True)
        return [learner.at(point, gradient) for _, point, gradient, _ in zip(*steep, strict=True)], 0.01

    def _steep_points(
        self, ascent: GradientAscent, turn: int, *, to_the_top: bool = False
    ) -> Resumable[Slopes]:
        state = self._state
        seen = ascent.look(state.partition.strata.draw(ascent.crowd, self._rng)[0])
        yield ascent.look_seconds + offer(state, seen.steepest(4))
        if to_the_top or not state.witnesses.found:
            seen = yield from ascent.climb(seen, turn)
            yield offer(state, seen)
        return seen.take(seen.slope > state.question.k)

    def _bet(self, latent: "Latent", *, mirror: bool) -> Resumable[float]:
        """Importance-sample from the learned Gaussians while that looks likely to refute the property.

        Return the estimated violation probability. `mirror` adds a copy of each Gaussian with x and x' swapped.
        """
        state, eps = self._state, self._state.question.eps
        if 8 * (hoped := sum(learned.mass for learned in self._found)) < eps:
            return hoped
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
            needed = state.bets.draws_to_pass(eps) * each
            self._on_course = needed < min(self._sampling.remaining, _WITHIN_REACH)
            yield seconds
            if not self._on_course:
                return state.bets.mean
