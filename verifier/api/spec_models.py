"""Loads the one or two models that a VNN-LIB file is about."""

from dataclasses import replace
from typing import Any

from frontends import vnnlib
from frontends.data.source import Source
from frontends.errors import InputError
from frontends.network import Network
from frontends.vnnlib.outputs import outputs_for
from verifier.api.models import read_model
from verifier.api.other_model import read_other
from verifier.api.requests.sources import ModelFile
from verifier.api.requests.verdicts import SpecRequest


def for_specification(request: SpecRequest, source: Source) -> Network:
    """Return the model, or the product of both, with the outputs and open sizes that the file declares.

    Those that the user has chosen come first.
    """
    model, declared = request.network, vnnlib.declared_networks(source)
    if isinstance(model, Network) and model._copies:  # `read_files` has joined them
        return model
    file = model if isinstance(model, Network | ModelFile) else ModelFile(model=model)
    if isinstance(first := file, ModelFile):
        chosen = replace(first, output=first.output or outputs_for(source, first.model))
        first = read_model(chosen, declared[0] if declared else None, for_decision=False)
    return vnnlib.joint_network(source, first, _other(request, file, source, declared))


def _other(request: SpecRequest, first: Any, source: Source, declared: list[vnnlib.Declaration]) -> Any:
    other, output = request.other, request.other_output
    if other is None:
        return None
    if output and declared and declared[-1].is_copy:
        raise InputError(f"the networks of {source.name} are equal, outputs too; leave --other-output out")
    if not (output or isinstance(other, Network) or (isinstance(first, ModelFile) and first.output)):
        output = outputs_for(source, other, 1 if len(declared) == 2 else 0)
    return read_other(other, output, first, declared[-1] if declared else None, for_decision=False)
