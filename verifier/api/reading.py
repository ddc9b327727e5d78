"""Reads the models and the data that a request names, before its work begins."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from frontends.network import Network
from frontends.vnnlib import open_vnnlib
from verifier.api import examples
from verifier.api.extents import Extent, extent_of_examples
from verifier.api.inputs import read_inputs
from verifier.api.models import read_model
from verifier.api.other_model import read_other
from verifier.api.requests.base import Request
from verifier.api.requests.inspecting import CheckRequest
from verifier.api.requests.neurons import NeuronRequest
from verifier.api.requests.relations import EquivalenceRequest
from verifier.api.requests.sources import DataFile, ModelFile, ModelFiles
from verifier.api.requests.verdicts import SpecRequest
from verifier.api.spec_models import for_specification


@dataclass(frozen=True)
class Reading:
    request: Request
    """The request, with Networks in place of model files, and a distribution or examples in place of data options."""
    network: Network
    """The request's network, or the first if it has several."""
    account: tuple[str, ...] = ()
    """Lines that tell the user how their data was read."""
    extent: Callable[[], Extent | None] = lambda: None


def read_files(request: Request) -> Reading:
    """Load the models and data of a request that was parsed from text, and so has only their paths."""
    request, network = _with_models(request)
    if isinstance(request, NeuronRequest):
        opened, account = examples.with_examples(request, network)
        data, shape = vars(opened)["data"], examples.shape_of(network)
        return Reading(
            opened, network, account, lambda: None if data is None else extent_of_examples(data, shape)
        )
    name = next((name for name, value in vars(request).items() if isinstance(value, DataFile)), None)
    if name is None:
        return Reading(request, network)
    inputs = read_inputs(getattr(request, name), network)
    changes: dict[str, Any] = {name: inputs.distribution}
    return Reading(replace(request, **changes), network, inputs.account, lambda: inputs.extent)


def _with_models(request: Request) -> tuple[Request, Network]:
    if isinstance(request, CheckRequest):  # the certificate may say how to read the model
        from verifier.api import checking

        return checking.with_models(request)
    if isinstance(request, SpecRequest):  # so may the specification
        network = for_specification(request, source := open_vnnlib(request.specification))
        return replace(request, network=network, specification=source, other=None, other_output=()), network
    data = next((value for value in vars(request).values() if isinstance(value, DataFile)), None)
    read = partial(read_model, data=data, for_decision=request.uses_own_decision())
    changes: dict[str, Any] = {
        name: read(value) if isinstance(value, ModelFile) else list(map(read, value.each()))
        for name, value in vars(request).items()
        if isinstance(value, ModelFile | ModelFiles)
    }
    first = next(iter(changes.values()))
    if isinstance(request, EquivalenceRequest):
        own = request.uses_own_decision()
        other = read_other(request.other, request.other_output, request.network, data, for_decision=own)
        changes |= {"other": other, "other_output": ()}
    return replace(request, **changes), first[0] if isinstance(first, list) else first
