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
    "log": Allowed(absolute=4, of_result=8),
    "sin": Allowed(absolute=8, of_argument=2),
    "cos": Allowed(absolute=8, of_argument=2),
    "softsign": Allowed(of_result=8),
    "silu": Allowed(of_argument=16),
    "mish": Allowed(of_argument=40),
}
"""The error that each smooth function allows the runtime. A function with no row is refused."""

POWER_ERRORS = {2.0: 2, 3.0: 8, 0.5: 8, -1.0: 8, -0.5: 20}
"""The relative error allowed in a power, in units of roundoff. The last also stands for the reciprocal of a root."""

GELU_PARTS, GELU_ERROR = ("erf", "tanh"), 2.0**-14
"""A further absolute error of these functions, in a model with a Mul of two computed tensors.

onnxruntime replaces a Gelu that is written out by its own kernel if each constant is within 1e-5 of the expected one,
relatively. There are at most five, and each moves the result by less than an error of 1e-5 in erf or tanh would.
"""


def softmax_roundings(width: int) -> int:
    """Return the absolute error allowed in a softmax over `width` entries, in units of roundoff.

    The numerator and the denominator each have the error of exp. Each of the terms adds one rounding to the sum, and
    less than another from that of x - max(x), since |d| exp(d) < 1 for d <= 0.
    """
    return 2 * width + 40


def mean_roundings(count: int) -> int:
    """Return the error allowed in a normalisation's mean of `count` entries, in units of roundoff times E|x|.

    A plain sum takes count + 1. In Welford's recurrence, step k adds at most u |m_k| + 3 u |x_k - m_(k-1)| / k, and
    scales the earlier error by (k - 1) / k. That sums to (2 k + 6) u times the mean magnitude of the first k entries.
    The rest is for the terms of second order, and for a kernel that scales the mean before it subtracts it.
    """
    return 3 * count + 16


def variance_roundings(count: int) -> int:
    """Return the error allowed in the variance of n = `count` entries, in units of roundoff times E[x^2].

    Centring first takes n + 5, and E[x^2] - E[x]^2 takes 3 n + 8. Welford sums (x_k - m_(k-1)) (x_k - m_k), whose two
    factors have 2-norms of at most sqrt(2 n E[x^2]) and sqrt(n E[x^2]). By Hardy's inequality the errors of the m_k
    have a 2-norm of at most 2 (2 n + 6) u sqrt(n E[x^2]). So by Cauchy-Schwarz they add 10 n + 29 to the n + 5 of the
    sum. The rest covers the terms of second order, as long as the whole is at most `MOST_VARIANCE_SHARE`.
    """
    return 12 * count + 48


MOST_VARIANCE_SHARE = 1 / 8
