"""The public function `verify_spec`, which verifies a VNN-LIB specification."""

from typing import Any

from frontends import vnnlib
from frontends.errors import InputError
from verifier.api import asking, records, sanity
from verifier.api.certifying import Certifier
from verifier.api.inputs import distribution_of
from verifier.api.models import for_specification
from verifier.api.requests.base import answers
from verifier.api.requests.verdicts import SpecRequest
from verifier.engine.clock import Clock
from verifier.properties.specification import region
from verifier.properties.specification.question import Unsafe
from verifier.results import Result
from verifier.search.question import Question
from verifier.search.targets.clauses import of_specification

_UNIFORM = {"kind": "region", "description": "uniform on the input region of the specification"}


@answers(SpecRequest)
def verify_spec(request: SpecRequest) -> Result:
    """Decide whether a VNN-LIB specification holds for every input or, if eps > 0, with probability at least 1 - eps.

    An input is unsafe if it and its outputs meet every assertion of the file. With eps > 0, the input is drawn from
    `inputs`, by default uniformly from the file's input region. Inputs outside that region count as safe. If `inputs`
    is Data, its rows are drawn without noise. With `require="proof"` nothing is sampled, and the bounds are proved.
    """
    eps, settings = request.eps, asking.settings_of(request)
    clock = Clock.charged(request.timeout, request.cancel)
    network = for_specification(request.network, request.specification)
    read = vnnlib.open_vnnlib(request.specification)
    file: dict[str, Any] = {"name": read.name, "sha256": read.sha256}
    distribution = None if request.inputs is None else distribution_of(request.inputs, network)
    sizes = network.input_size, network.output_size
    certifier = Certifier(request.certificate, network, distribution, request.cancel, read.stored)

    def ask() -> Question:
        parsed = vnnlib.parse_vnnlib(read.name, read.stored, network)
        if parsed.tensors:
            file["tensors"] = [_of_tensor(tensor) for tensor in parsed.tensors]
        stated = of_specification(vnnlib.clauses(parsed, *sizes), network.output_size)
        clauses = region.boxed(stated, *sizes, read.name, clock)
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
    if eps > 0:
        asked["distribution"] = (
            dict(_UNIFORM) if distribution is None else records.of_points(distribution._record())
        )
    result = records.result(outcome, asked, network, settings)
    return certifier.added(result, [outcome], settings, clock.timeout, clock.remaining)


def _of_tensor(tensor: vnnlib.Tensor) -> dict[str, Any]:
    """Record where a declared tensor is in a counterexample's flat input or output."""
    kind = {"role": tensor.role, "type": tensor.dtype, "shape": list(tensor.shape)}
    return {"name": tensor.name, **kind, "start": tensor.start}
