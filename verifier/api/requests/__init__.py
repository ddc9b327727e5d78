"""A typed request for each command. `verify --help` is built from these, so they import nothing heavy."""

from verifier.api.requests.base import Request
from verifier.api.requests.inspecting import CheckRequest, InspectRequest
from verifier.api.requests.neurons import CoverageRequest, GenerationRequest
from verifier.api.requests.verdicts import (
    GlobalRequest,
    LocalRequest,
    ProfileRequest,
    RobustnessRequest,
    SpecRequest,
)

REQUESTS: dict[str, type[Request]] = {
    kind.command: kind
    for kind in (
        RobustnessRequest,
        ProfileRequest,
        LocalRequest,
        GlobalRequest,
        SpecRequest,
        CheckRequest,
        InspectRequest,
        CoverageRequest,
        GenerationRequest,
    )
}
