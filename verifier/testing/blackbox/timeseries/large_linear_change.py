"""Tests that forecast error rises sharply on inputs far outside the training range, to detect per-request scaling."""

from verifier.testing.blackbox.parameters import Parameter
from verifier.testing.blackbox.tester import Limit
from verifier.testing.blackbox.timeseries import changes

TESTER = changes.of_change(
    "large_linear_change",
    "Adding ten times the training range raises the RMSE by at least beta.",
    "The model follows data far outside its training range. If it scales each request by that "
    "request's own values, use the training "
    "scaler. If it works on differences, as naive and ARIMA forecasters do, this is expected: leave the property out.",
    Parameter("beta", "number", "The least rise of RMSE that is expected, as a share of it.", 1.0, least=0),
    lambda window, _: changes.shifted(window, 10 * window.span),
    lambda beta: Limit("rmse_change", min=beta),
)
