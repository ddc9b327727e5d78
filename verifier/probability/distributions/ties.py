"""Allows for rounding in the test |x' - x| <= delta, so that 0.3 and 0.4 count as within a delta of 0.1."""

import numpy as np

from domains.rounding import Array

LEAST_SLACK = 2.0**-44
"""The fraction by which a distance may always exceed delta, to cover the rounding of delta, the units and a norm."""
MOST_SLACK = 2.0**-16
"""The largest fraction by which a distance may exceed delta and still be excused as rounding of the values."""


def rounding(values: Array) -> Array:
    """Bounds each value's rounding error. Values that float32 holds exactly are assumed to be rounded to float32."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32) == values
    # A whole number, or a fraction as short as 2.5, did not come from rounding.
    digits = np.frexp(values)[0] * 2**12
    meant = (values == np.rint(values)) | (digits == np.rint(digits))
    return np.where(meant, 0.0, np.abs(values) * np.where(single, 2.0**-23, 2.0**-51))


def stretch(values: Array, reach: float) -> float:
    """Returns the factor that lengthens the distance `reach` enough to allow for the rounding of the `values`."""
    return 1 + min(LEAST_SLACK + 2 * float(rounding(values).max()) / max(reach, 1e-300), MOST_SLACK)
