"""Decides whether pairs break the Lipschitz bound when onnxruntime runs the ONNX file."""

from functools import cached_property

import numpy as np

from domains.interval import Interval
from domains.norms import length
from domains.rounding import Array
from verifier.search.file_check import Comparison, FileCheck
from verifier.search.slopes.question import SlopeQuestion

ALLOWANCE = 1e-3
"""A pair must exceed the bound by this fraction of k delta, as any float model breaks it by an ulp on a tiny step."""
_STEPS, _ROOM = 64, 4
_FEW_INPUTS = 16  # in the max norm, so many give most of the distance


class FileRatioCheck(FileCheck):
    """Checks the Lipschitz bound with onnxruntime. Distances are between the inputs as rounded to their type."""

    _question: SlopeQuestion

    @cached_property
    def allowance(self) -> float:
        """A tolerance for rounding, added to |x' - x|. It is a small fraction of the longest distance likely drawn."""
        question = self._question
        pairs = question.law.draw_anywhere(_STEPS, np.random.default_rng(0))
        steps = length((pairs.x_prime - pairs.x)[pairs.accepted] / question.units, question.norm)
        return ALLOWANCE * min(question.delta, _ROOM * float(steps.max(initial=0)) or np.inf)

    def rule(self, x: Array, x_prime: Array, y: Interval, y_prime: Interval) -> Comparison:
        jumps, allowed = self._jumps(y, y_prime), self._question.k * self._steps(x, x_prime)
        violates = jumps.lower > allowed
        return Comparison(violates, ~violates & ~(jumps.upper <= allowed), jumps.lower - allowed)

    def ratios(self, x: Array, x_prime: Array, outputs: Array, gap: Array) -> Interval:
        """Bound each pair's ratio |y' - y| / (|x' - x| + a small tolerance), given outputs that may be off by `gap`."""
        jumps = self._jumps(*(Interval(y - gap, y + gap) for y in outputs))
        broken, steps = ~np.isfinite(outputs).all(axis=(0, 2)), self._steps(x, x_prime)
        lower, upper = np.where(broken, np.inf, [jumps.lower / steps, jumps.upper / steps])
        return Interval(np.nan_to_num(lower, posinf=np.inf), np.nan_to_num(upper, nan=np.inf, posinf=np.inf))

    def _unclear(self, x: Array, x_prime: Array, outputs: Array, gap: Array) -> Array:
        """Compare each jump with the distance on a few inputs only, which is at most the whole distance."""
        question, some = self._question, np.flatnonzero(self._question.law.moving)[:_FEW_INPUTS]
        with np.errstate(all="ignore"):
            before, after = (self._runtime.rounded_at(end, some) for end in (x, x_prime))
            steps = length((after - before) / question.units[some], question.norm)
            jumps = length((np.abs(outputs[1] - outputs[0]) + 2 * gap) / question.output_units, question.norm)
            return np.flatnonzero(~((jumps < question.k * steps) & np.isfinite(steps)))

    def _jumps(self, y: Interval, y_prime: Interval) -> Interval:
        change = Interval(y_prime.lower - y.upper, y_prime.upper - y.lower)
        units, norm = self._question.output_units, self._question.norm
        return Interval(length(change.least_magnitude / units, norm), length(change.magnitude / units, norm))

    def _steps(self, x: Array, x_prime: Array) -> Array:
        """Return |x' - x| between the inputs as rounded to the model's type, plus a small tolerance for rounding."""
        question = self._question
        steps = self._runtime.rounded(x_prime) - self._runtime.rounded(x)
        steps = np.where(np.isfinite(steps), steps, x_prime - x)
        return np.asarray(length(steps / question.units, question.norm) + self.allowance)
