"""The question that a VNN-LIB file asks."""

import os
import threading
from collections.abc import Callable
from typing import Any, Literal

from frontends import vnnlib
from frontends.errors import InputError
from verifier.api import asking, effort, records, slips
from verifier.api.certifying import Certifier
from verifier.api.models import as_network
from verifier.probability.distributions import as_distribution
from verifier.properties.specification import region
from verifier.properties.specification.question import Unsafe
from verifier.results import Arithmetic, Progress, Result
from verifier.search.question import Question
from verifier.search.settings import Method
from verifier.search.targets.clauses import of_specification

_UNIFORM = {"kind": "region", "description": "uniform on the input region of the specification"}


def verify_spec(
    network: Any,
    specification: str | os.PathLike[str],
    *,
    eps: float = 0.0,
    inputs: Any = None,
    arithmetic: Arithmetic = "auto",
    confidence: float = 0.99,
    require: Literal["proof"] | None = None,
    timeout: float = 60.0,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    method: Method = "auto",
    counterexamples: int = 0,
    certificate: bool = False,
    progress: Callable[[Progress], None] | None = None,
    cancel: threading.Event | None = None,
) -> Result:
    """Decide whether the unsafe set of a VNN-LIB file is empty or, with an eps, at most that likely.

    Args:
        specification: The path of a VNN-LIB 1 file. An input is unsafe if it and its outputs meet every assertion.
        inputs: With an eps, the distribution of the input. None is uniform on the file's input region. Under any
            other, an input outside that region is safe, and Data means the rows themselves.
        require: With "proof" nothing is sampled, and the bounds on p are proved even if they do not settle eps.

    The other arguments are those of `verify`.

    Raises:
        InputError: If the model, the file or an argument cannot be used.
    """
    eps = asking.eps_of(eps)
    if eps == 0 and inputs is not None:
        raise InputError("a distribution has no effect at eps = 0, where no input may be unsafe; give an eps")
    if not isinstance(specification, str | os.PathLike):
        raise InputError(
            f"the specification is a {type(specification).__name__}; give the path of a VNN-LIB file"
        )
    settings = asking.settings_of(
        confidence=confidence,
        require=require,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
        method=method,
        arithmetic=arithmetic,
        counterexamples=counterexamples,
        progress=progress,
    )
    clock = effort.clock_of(timeout, cancel)
    network, read = as_network(network), vnnlib.open_vnnlib(specification)
    distribution = None if inputs is None else as_distribution(inputs)
    sizes = network.input_size, network.output_size
    certifier = Certifier(certificate, network, distribution, cancel, read.stored)

    def ask() -> Question:
        parsed = vnnlib.parse_vnnlib(read.name, read.stored)
        stated = of_specification(vnnlib.clauses(parsed, *sizes), network.output_size)
        clauses = region.boxed(stated, *sizes, read.name, clock)
        if eps > 0:
            law = (
                region.uniform_on(clauses, *sizes)
                if distribution is None
                else slips.point_law(distribution, clauses, sizes, read.name, clock)
            )
            return Unsafe(network, law, eps, clauses)
        try:  # any law will do, but this one makes sense of a sample
            law = region.uniform_on(clauses, *sizes)
        except InputError:
            law = region.anywhere_in(clauses, *sizes)
        return Unsafe(network, law, eps, clauses, exhaustive=True)

    outcome = asking.answer(ask, network, settings, clock)
    asked = {"property": "spec", "eps": eps, "specification": {"name": read.name, "sha256": read.sha256}}
    asked |= records.of_setting(distribution, settings, clock.timeout)
    if eps > 0:
        asked["distribution"] = _of_points(None if distribution is None else distribution._record())
    return certifier.added(
        records.result(outcome, asked, network, settings), [outcome], settings, clock.timeout, clock.remaining
    )


def _of_points(record: dict[str, Any] | None) -> dict[str, Any]:
    if record is None or record["kind"] != "data":
        return record or dict(_UNIFORM)
    return record | {
        "description": record["description"].replace("around these", "one of these").removeprefix("around ")
    }
