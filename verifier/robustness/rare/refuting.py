"""Refutes a small eps where cells cannot shrink: finds a steep place, learns a proposal, freezes it, and draws."""

from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from verifier.robustness.rare.allowance import FEW_INPUTS, Allowance, Sampling
from verifier.robustness.rare.climbing import Climber, Slopes, Work
from verifier.robustness.rare.probing import offer
from verifier.robustness.rare.proposals import Proposal
from verifier.robustness.state import State

if TYPE_CHECKING:
    from verifier.distributions.latent import Latent
    from verifier.robustness.rare.learning import Learned

_SHARE = 0.03
_FIRST_GRANT, _SECOND_GRANT = 0.1, 1.5  # nominal seconds, to find a violating pair and then to learn
_IMPORT_SECONDS = 0.25
_STEP_SECONDS = 0.05
_WITHIN_REACH = 30.0
_MOST_BUMPS = 64


class Refuting:
    """All its work counts against a small allowance, but for the draws that are on course to settle the question."""

    def __init__(self, state: State, sampling: Sampling, seed: int) -> None:
        self._state, self._sampling, self._rng = state, sampling, np.random.default_rng([seed, 3])
        self._many_inputs = state.question.law.moving.sum() > FEW_INPUTS
        self._allowance = Allowance(state, sampling, _SHARE, _FIRST_GRANT if self._many_inputs else 0.0)
        self._work: Iterator[float] | None = self._run()
        self._on_course = False
        self._next_seconds = 0.01 + 16 * state.judge.pair_seconds

    def share(self) -> float:
        if self._work is None:
            return 0.0
        return 8.0 if self._on_course else 2.0 * self._allowance.covers(self._next_seconds)

    def step(self) -> float:
        seconds = 0.0
        while self._work is not None and (not seconds or (seconds < _STEP_SECONDS and self.share())):
            cost = next(self._work, None)
            if cost is None:
                self._work = None
            else:
                self._allowance.charge(0.0 if self._on_course else cost)
                seconds += cost
            if self._state.bets.lower > self._state.question.eps:
                break
        return seconds

    def _run(self) -> Work[None]:
        state, climber = self._state, Climber(self._state.question, self._rng)
        turns = count()
        while not state.witnesses.found:
            yield from self._steep_points(climber, next(turns), hasty=True)
        self._allowance.grant = _SECOND_GRANT if self._many_inputs else 0.0
        planned, self._next_seconds = self._next_seconds, _IMPORT_SECONDS
        yield 1e-4  # waits until the allowance covers SciPy
        self._next_seconds = planned
        if (latent := state.question.law.latent()) is None:
            return
        yield _IMPORT_SECONDS
        found: list[Learned] = []
        for piece in self._bumps(latent, climber):
            if isinstance(piece, float):
                yield piece
            elif piece.mass > max((learned.mass for learned in found), default=0) / 64:
                found = sorted([*found, piece], key=lambda learned: -learned.mass)[:_MOST_BUMPS]
                if 4 * sum(learned.mass for learned in found) > state.question.eps:
                    yield from self._bet(latent, self._frozen(latent, found, mirror=not climber.pinned))

    def _steep_points(self, climber: Climber, turn: int, *, hasty: bool = False) -> Work[Slopes]:
        state = self._state
        seen = climber.look(state.partition.strata.draw(climber.crowd, self._rng)[0])
        yield climber.look_seconds + offer(state, seen.steepest(4))
        if not (hasty and state.witnesses.found):
            seen = yield from climber.climb(seen, turn)
            yield offer(state, seen)
        return seen.take(seen.slope > state.question.k)

    def _bumps(self, latent: "Latent", climber: Climber) -> "Iterator[float | Learned]":
        """Costs and bumps, from starts of several kinds in turn: by the gradient, softened or not, and by a climb."""
        from verifier.robustness.rare.learning import Learner

        learner = Learner(self._state.question, latent, climber.network, self._rng)
        temperatures = (0.0, 0.0, 0.2) if climber.pinned else (0.05, 1.0, 0.05, 0.3, 0.05)
        for turn in count():
            temperature = temperatures[turn % len(temperatures)]
            if climber.pinned or turn % 5 not in (2, 4):
                starts = yield from learner.nearest(temperature)
            else:
                steep = yield from self._steep_points(climber, turn)
                starts = [learner.at(point, gradient) for _, point, gradient, _ in zip(*steep, strict=True)][
                    :1
                ]
            for start in starts:
                # Around a row, a step and its opposite are two places to learn. Elsewhere they are one pair.
                for bump in (start, start.mirrored(latent.step)) if climber.pinned else (start,):
                    learned = yield from learner.learn(bump, temperature)
                    if learned is None:
                        break
                    yield learned

    def _frozen(self, latent: "Latent", found: "list[Learned]", *, mirror: bool) -> Proposal:
        bumps = [bump for bump, _ in found] + [bump.mirrored(latent.step) for bump, _ in found if mirror]
        shares = np.resize([mass for _, mass in found], len(bumps))
        return Proposal(bumps, np.sqrt(shares), self._state.question.law.parts)

    def _bet(self, latent: "Latent", proposal: Proposal) -> Work[None]:
        state, eps = self._state, self._state.question.eps
        each = state.judge.pair_seconds + 3e-7 * latent.size
        size = int(np.clip(0.02 / each, 64, 2048))
        state.bets.next_round()
        while True:
            seconds = weigh(state, latent, proposal, size, self._rng)
            needed = state.bets.draws_to_pass(eps) * each
            self._on_course = needed < min(self._sampling.remaining, _WITHIN_REACH)
            yield seconds
            if not self._on_course:
                return


def weigh(state: State, latent: "Latent", proposal: Proposal, draws: int, rng: np.random.Generator) -> float:
    """Adds fresh draws to the bets, and returns the nominal cost. Only a certain violation keeps its weight."""
    z, part = proposal.draw(draws, rng)
    with np.errstate(all="ignore"):
        x, x_prime, logs, _ = latent(z, part)
    usable = np.flatnonzero(np.isfinite(logs) & np.isfinite(x).all(axis=1) & np.isfinite(x_prime).all(axis=1))
    rulings = state.judge(x[usable], x_prime[usable])
    hits = usable[rulings.violates & rulings.certain]
    weights = np.full(draws, -np.inf)
    weights[hits] = (
        logs[hits] + proposal.log_weight(z[hits], part[hits]) + np.log(latent.recount(part[hits], rng))
    )
    state.bets.add(weights)
    return 2e-3 + rulings.seconds + 3e-7 * z.size
