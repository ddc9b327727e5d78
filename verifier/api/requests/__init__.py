"""Declares a typed request for each command. `verify --help` is built from these, so they import nothing heavy."""

from verifier.api.requests import inspecting, neurons, relations, verdicts
from verifier.api.requests.base import Request

_IN_HELP_ORDER: tuple[type[Request], ...] = (
    verdicts.RobustnessRequest,
    verdicts.ProfileRequest,
    verdicts.LocalRequest,
    verdicts.GlobalRequest,
    verdicts.SpecRequest,
    relations.EquivalenceRequest,
    relations.FairnessRequest,
    relations.MonotoneRequest,
    inspecting.CheckRequest,
    inspecting.InspectRequest,
    neurons.CoverageRequest,
    neurons.GenerationRequest,
)
REQUESTS = {kind.command: kind for kind in _IN_HELP_ORDER}
