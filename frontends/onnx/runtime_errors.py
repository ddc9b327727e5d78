"""States how far a runtime's operations may be from exact, for `--arithmetic deployed`."""

from math import expm1
from typing import NamedTuple

import numpy as np


class Format(NamedTuple):
    """A float type. One operation errs by at most `unit` times its result's magnitude, plus `tiny`."""

    unit: float
    tiny: float
    """The least normal number. Anything below it may be flushed to zero."""
    largest: float

    @classmethod
    def of(cls, precision: str) -> "Format":
        """Return the format that bounds a model whose coarsest type is `precision`.

        A float64 model counts as float32, since onnxruntime keeps the factors that it fuses in float32 attributes.
        """
        facts = np.finfo(np.float16 if precision == "float16" else np.float32)
        # A result may be rounded to a wider type first, which adds at most 2^-13 of the unit.
        unit = float(facts.eps) / 2 * (1 + 2.0**-12)
        return cls(unit, float(facts.smallest_normal), float(facts.max))

    def growth(self, roundings: float) -> float:
        """Bound the relative error of a term after so many roundings: (1 + u)^n - 1 <= exp(n u) - 1."""
        return expm1(min(roundings * self.unit, 500.0))


class Allowed(NamedTuple):
    """The error allowed in y = f(x) is (`absolute` + `of_result` |y| + `of_argument` |x|) times the unit roundoff."""

    absolute: float = 0
    of_result: float = 0
    of_argument: float = 0


SMOOTH_ERRORS = {
    "sigmoid": Allowed(absolute=8),
    "tanh": Allowed(absolute=16),
    "softplus": Allowed(absolute=8, of_result=8),
    "elu": Allowed(absolute=8, of_result=2),
    "gelu": Allowed(of_argument=16),
    "gelu_tanh": Allowed(of_argument=16),
    "erf": Allowed(absolute=16),
    "exp": Allowed(of_result=16),
}
"""The error that each smooth function allows the runtime. A function with no row is refused."""

GELU_PARTS, GELU_ERROR = ("erf", "tanh"), 2.0**-14
"""A further absolute error of these functions, in a model that multiplies two computed tensors.

onnxruntime replaces a Gelu that is written out by its own kernel if each constant is within 1e-5 of the expected one,
relatively. There are at most five, and each moves the result by less than an error of 1e-5 in erf or tanh would.
"""


def softmax_roundings(width: int) -> int:
    """Return the absolute error allowed in a softmax over `width` entries, in units of roundoff.

    The numerator and the denominator each have the error of exp. Each of the terms adds one rounding to the sum, and
    less than another from that of x - max(x), since |d| exp(d) < 1 for d <= 0.
    """
    return 2 * width + 40
