"""The public function `verify_spec`, which verifies a VNN-LIB specification."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from frontends import vnnlib
from frontends.data.source import Source
from frontends.errors import InputError
from frontends.network import Network
from verifier.api import asking, columns, provenance, records, sanity
from verifier.api.certifying import Certifier
from verifier.api.inputs import distribution_of
from verifier.api.requests.base import answers
from verifier.api.requests.verdicts import SpecRequest
from verifier.api.spec_models import for_specification
from verifier.engine.clock import Clock
from verifier.properties.specification import region
from verifier.properties.specification.question import Unsafe
from verifier.results import Result
from verifier.search.loop import Outcome
from verifier.search.targets.clauses import of_specification

_UNIFORM = {"kind": "region", "description": "uniform on the input region of the specification"}


@answers(SpecRequest)
def verify_spec(request: SpecRequest) -> Result:
    """Decide whether a VNN-LIB specification holds for every input or, if eps > 0, with probability at least 1 - eps.

    An input is unsafe if it and its outputs meet every assertion of the file. With eps > 0, the input is drawn from
    `inputs`, by default uniformly from the file's input region. Inputs outside that region count as safe. If `inputs`
    is Data, its rows are drawn without noise. With `require="proof"` nothing is sampled, and the bounds are proved.

    If the file declares two networks, the input is their joint input: the first network's, followed by those entries of
    the second that the file does not assert to equal an earlier one.
    """
    eps, settings = request.eps, asking.settings_of(request)
    clock = Clock.charged(request.timeout, request.cancel)
    read = vnnlib.open_vnnlib(request.specification)
    network = for_specification(request, read)
    if network._copies and settings.arithmetic == "deployed":
        raise InputError(
            "two networks cannot be verified with --arithmetic deployed; use auto, which also runs the files"
        )
    first, *others = _models_in(network, read)
    file: dict[str, Any] = {"name": read.name, "sha256": read.sha256}
    distribution = None if request.inputs is None else distribution_of(request.inputs, network)
    sizes = network.input_size, network.output_size
    certifier = Certifier(request.certificate, first, distribution, request.cancel, read.stored, others)
    names: list[str] = []

    @cache
    def ask() -> Unsafe:
        parsed = vnnlib.parse_vnnlib(read.name, read.stored, network)
        if parsed.tensors:
            file["tensors"] = [_of_tensor(tensor) for tensor in parsed.tensors]
        if network._copies:
            names.extend(_input_names(parsed))
        stated = of_specification(vnnlib.clauses(parsed, *sizes), network.output_size)
        clauses = region.boxed(stated, *sizes, read.name, clock)
        if eps == 0 or distribution is None:
            columns.check_region(clauses, network)
        if eps > 0 and distribution is None:
            return Unsafe(network, region.uniform_on(clauses, *sizes), eps, clauses)
        if eps > 0 and distribution is not None:
            law = sanity.point_law(distribution, clauses, sizes, read.name, clock)
            return Unsafe(network, law, eps, clauses)
        try:  # at eps = 0 any distribution on the region will do, but uniform samples are meaningful
            law = region.uniform_on(clauses, *sizes)
        except InputError:
            law = region.anywhere_in(clauses, *sizes)
        return Unsafe(network, law, eps, clauses, exhaustive=True)

    outcome = asking.answer(ask, network, settings, clock)
    asked = {"property": "spec", "eps": eps, "specification": file}
    asked |= records.of_setting(distribution, settings, clock.timeout)
    asked["input_names"] = asked["input_names"] or names or None
    if others:
        asked["other"] = provenance.of_model(others[0])
    if eps > 0:
        asked["distribution"] = (
            dict(_UNIFORM) if distribution is None else records.of_points(distribution._record())
        )
    result = records.result(outcome, asked, first, settings)
    if request.certificate and outcome.counterexample:
        outcome = _with_exact_input(outcome, ask())
    return certifier.added(result, [outcome], settings, clock.timeout, clock.remaining)


def _with_exact_input(outcome: Outcome, question: Unsafe) -> Outcome:
    """Add the rational counterexample that a certificate needs if an input is pinned to a number such as 0.1."""
    found, is_pinned = outcome.counterexample, question.exhaustive and question.target.between_floats.any()
    if not (found and found.confirmed and is_pinned) or outcome.rational_pair:
        return outcome
    exact = question.checks()[1].exact_form(np.array(found.x))
    return outcome if exact is None else replace(outcome, rational_pair=(exact, exact))


def _models_in(network: Network, source: Source) -> list[Network]:
    """Return the models that the verdict is about. A network that is equal to the first adds none."""
    models = [copy.network for copy in network._copies] or [network]
    return models[:1] if network._copies and vnnlib.declared_networks(source)[1].is_copy else models


def _input_names(parsed: vnnlib.Specification) -> list[str]:
    """Name each entry of the joint input as the first tensor to have it does."""
    names: dict[int, str] = {}
    for tensor in (each for each in parsed.tensors if each.side == "X"):
        for offset, position in enumerate(tensor.positions):
            names.setdefault(position, tensor.entry(offset))
    return [names[position] for position in range(parsed.input_size)]


def _of_tensor(tensor: vnnlib.Tensor) -> dict[str, Any]:
    """Record where a declared tensor is in a counterexample's flat input or output."""
    kind, positions = (
        {"role": tensor.role, "type": tensor.dtype, "shape": list(tensor.shape)},
        tensor.positions,
    )
    place = {"start": positions.start} if isinstance(positions, range) else {"positions": list(positions)}
    return {"name": tensor.name, **kind, **place}
