"""Tests that adding a very small constant to a window does not make the forecast much worse."""

from verifier.testing.blackbox.tester import Limit
from verifier.testing.blackbox.timeseries import changes

TESTER = changes.of_change(
    "small_linear_change",
    "Adding a hundredth of the mean absolute first difference raises the RMSE by at most alpha.",
    "The forecast jumps on a change far below the noise. Look for thresholds, rounding or lookups of "
    "exact values, and smooth or regularise them.",
    changes.ALPHA,
    # The step is a mean of absolute differences, since signed ones would average about 0.
    lambda window, _: changes.shifted(window, window.step / 100),
    lambda alpha: Limit("rmse_change", max=alpha),
)
