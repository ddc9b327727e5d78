"""Seeks a counterexample in onnxruntime by random search, which needs no gradient and so finds rounding effects."""

import numpy as np

from domains.norms import length
from domains.rounding import Array
from verifier.costs import priced
from verifier.search.question import Question
from verifier.search.violation_check import ViolationCheck
from verifier.search.witness import Witnesses

_KEPT = 4
_ROUND_SECONDS = 2e-3


class FileAttack:
    """A black-box attack: it moves the pairs that are nearest to violating by random steps, and keeps the best.

    Steps are clipped to the input region, so they often land on its faces and corners, where extremes tend to lie.
    """

    def __init__(self, question: Question, check: ViolationCheck, witnesses: Witnesses, seed: int) -> None:
        self._question, self._check, self._witnesses = question, check, witnesses
        self._rng = np.random.default_rng([seed, 8])
        self._crowd = int(np.clip(_ROUND_SECONDS / check.pair_seconds, 4, 128))
        self._best, self._excess = np.zeros((2, 0, len(question.units))), np.zeros(0)
        self.tried = 0

    @property
    def best(self) -> tuple[Array, Array]:
        """The pairs that come nearest to violating, or violate most, the best first."""
        return self._best[0, ::-1], self._best[1, ::-1]

    def share(self) -> float:
        return 0.0 if self._witnesses.proves else 0.25

    def step(self) -> float:
        law, rng = self._question.law, self._rng
        fresh = law.draw_anywhere(self._crowd, rng)
        x, x_prime = fresh.x[fresh.accepted], fresh.x_prime[fresh.accepted]
        seconds = priced(calls=30, random_numbers=self._crowd * law.draw_cost * len(law.moving))
        if not law.fills_balls:  # a pair that is moved or rounded may be one that cannot be drawn
            return seconds + self._run(x, x_prime)
        if len(self._excess) and len(x):
            start, end = self._best[:, rng.integers(len(self._excess), size=len(x))]
            shares = rng.choice([-1.0, 1.0], (len(x), 1)) * 2.0 ** rng.triangular(-16, 2, 4, (len(x), 1))
            with np.errstate(all="ignore"):
                steps = end - start + shares * (x_prime - x - end + start)
                moved = law.nearest(start + shares * (x - start))
                x = start if law.around_rows else moved
                x_prime = law.nearest(x + self._shortened(steps))
        return seconds + self.consider(x, x_prime)

    def consider(self, x: Array, x_prime: Array) -> float:
        """Run pairs in onnxruntime, and keep those nearest to violating to search from. Return the estimated cost."""
        question = self._question
        finite = np.isfinite(question.network._runtime.rounded(np.maximum(abs(x), abs(x_prime)))).all(axis=1)
        x, x_prime = question.as_inputs(x[finite], x_prime[finite])
        if not len(x) or not (admitted := question.law.admits(x, x_prime)).any():
            return 0.0
        return self._run(x[admitted], x_prime[admitted])

    def _run(self, x: Array, x_prime: Array) -> float:
        checked, self.tried = self._check(x, x_prime), self.tried + len(x)
        hits = np.flatnonzero(checked.violates)[:_KEPT]
        seconds = checked.seconds + self._witnesses.offer(x[hits], x_prime[hits])
        seconds += self._witnesses.bisect(np.concatenate([self._best[0], x]))
        excess = np.concatenate([self._excess, np.nan_to_num(checked.excess, nan=-np.inf)])
        # Among equals the newest stay, so that the search drifts across a plateau.
        kept = np.argsort(excess, kind="stable")[-_KEPT:]
        self._best, self._excess = np.concatenate([self._best, [x, x_prime]], axis=1)[:, kept], excess[kept]
        return seconds

    def _shortened(self, steps: Array) -> Array:
        """Shorten each step x' - x to just under the largest allowed distance, delta, to leave room for rounding."""
        question, longest = self._question, self._question.delta * (1 - 2.0**-30)
        if question.norm == "inf":
            return steps.clip(-longest * question.step_scales, longest * question.step_scales)
        steps = np.where(question.law.moving, steps, 0.0)
        shares: Array = np.fmin(longest / length(steps / question.units, question.norm), 1)
        return steps * shares[:, None]
