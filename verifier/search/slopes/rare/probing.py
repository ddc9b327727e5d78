"""Searches for a single Lipschitz counterexample, which refutes the property if no violation is allowed (eps = 0)."""

from itertools import count

import numpy as np

from verifier.search.rare.allowance import FEW_INPUTS
from verifier.search.rare.guide import Resumable
from verifier.search.slopes.rare.climbing import GradientAscent, Slopes
from verifier.search.slopes.state import SlopeState

_STEP_SECONDS = 0.02
_EARLY_SECONDS = 2.0
_FIRST_STEP_SECONDS = 0.15  # with many inputs: a few ascents cost less than loading the compiler


class Probing:
    """A strategy that seeks a counterexample by gradient ascent on the slope, starting in boxes not proved safe."""

    def __init__(self, state: SlopeState, seed: int) -> None:
        self._state, self._rng = state, np.random.default_rng([seed, 2])
        self._work = self._run()
        self._many_inputs = state.question.law.moving.sum() > FEW_INPUTS
        self._spent = 0.0

    def share(self) -> float:
        # Boxes say little about many inputs, so there branch and bound is at first the lesser hope.
        early = self._many_inputs and self._spent < _EARLY_SECONDS
        return 4.0 if early or self._state.proof_failed else 0.5

    def step(self) -> float:
        limit = _FIRST_STEP_SECONDS if self._many_inputs and not self._spent else _STEP_SECONDS
        seconds = next(self._work)
        while seconds < limit and not self._state.witnesses.proves:
            seconds += next(self._work)
        self._spent += seconds
        return seconds

    def _run(self) -> Resumable[None]:
        state = self._state
        ascent = GradientAscent(state.question, self._rng)
        for turn in count():
            starts, _ = state.partition.strata.draw(ascent.crowd, self._rng)
            seen = ascent.look(starts)
            yield ascent.look_seconds + offer(state, seen.steepest(4))
            found = yield from ascent.climb(seen, turn)
            yield offer(state, found)


def offer(state: SlopeState, found: Slopes) -> float:
    """Try to make counterexamples from points whose slope exceeds the Lipschitz bound. Return the estimated seconds."""
    law, witnesses = state.question.law, state.witnesses
    for _, point, gradient, part in zip(*found.steepest(1), strict=True):
        witnesses.note_slope(point, gradient[law.moving], part)
    steep = found.take(found.slope > state.question.k)
    rows = law.pinned(steep.part)
    seconds = 0.0 if rows is None else witnesses.offer(rows, steep.point)
    for _, point, gradient, part in zip(*steep, strict=True):
        if not witnesses.proves:
            seconds += witnesses.follow(point, gradient[None, law.moving], part)
    return seconds
