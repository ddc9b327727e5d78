"""Values that are delta apart up to rounding, as 0.3 and 0.4 are for a delta of 0.1, count as close."""

import numpy as np

from domains.rounding import Array

LEAST_SLACK = 2.0**-44
"""The share of delta that is always allowed, to cover the rounding of delta, the units and a norm."""
MOST_SLACK = 2.0**-16
"""No rounding of the values excuses a step that is longer than delta by more than this share."""


def rounding(values: Array) -> Array:
    """Bounds how far rounding may have moved each value: a few ulps of float32 if that holds it, else of float64."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32) == values
    # A whole number, or a fraction as short as 2.5, did not come from rounding.
    digits = np.frexp(values)[0] * 2**12
    meant = (values == np.rint(values)) | (digits == np.rint(digits))
    return np.where(meant, 0.0, np.abs(values) * np.where(single, 2.0**-23, 2.0**-51))


def stretch(values: Array, reach: float) -> float:
    """Returns the factor that lengthens an input's reach to include values that are that far apart up to rounding."""
    return 1 + min(LEAST_SLACK + 2 * float(rounding(values).max()) / max(reach, 1e-300), MOST_SLACK)
