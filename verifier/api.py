"""The public functions. Each command is a thin layer over one of them."""

import os
import platform
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from importlib import metadata
from math import inf
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from domains.norms import Norm
from domains.rounding import Array
from frontends.network import Head, Network
from frontends.onnx import read_network
from verifier import arguments
from verifier.distributions import Uniform, as_distribution
from verifier.distributions.law import Closeness, Distribution
from verifier.distributions.stopping import polling
from verifier.results import Progress, Result
from verifier.robustness.clock import Clock, StoppedError
from verifier.robustness.methods import METHODS, Method
from verifier.robustness.question import Question
from verifier.robustness.search import Settings, before_search, search
from verifier.robustness.workers import SINGLE_THREADED_BLAS
from verifier.summary import Summary, summarise

_ASSUMED = "No distribution was given, so every input was assumed uniform on [0, 1]."


def load(model: Any, *, output: str | Sequence[str] = (), head: Head = "as-is") -> Network:
    """Read an ONNX model from a path, bytes or a ModelProto, and check the reading against onnxruntime.

    `output` chooses outputs, each as "NAME" or "NAME:INDICES". `head` drops ("logits") or adds ("softmax") a
    final Softmax. Raises InputError if the model cannot be used.
    """
    return read_network(model, output=output, head=arguments.choice("head", head, get_args(Head)))


def inspect(model: Any) -> Summary:
    """What the verifier sees in a Network, or in anything that `load` reads."""
    return summarise(model if isinstance(model, Network) else load(model))


def verify(
    network: Any,
    *,
    eps: float,
    k: float,
    delta: float,
    inputs: Any = None,
    norm: Norm | float = "inf",
    input_units: ArrayLike | Literal["range", "std"] | None = None,
    output_units: ArrayLike | None = None,
    fixed: Sequence[int | str] = (),
    confidence: float = 0.99,
    require: Literal["proof"] | None = None,
    timeout: float = 60.0,
    seed: int = 0,
    workers: int | None = None,
    method: Method = "auto",
    regions: bool = False,
    progress: Callable[[Progress], None] | None = None,
    cancel: threading.Event | None = None,
) -> Result:
    """Decide whether p = Pr(|f(x') - f(x)| > k |x' - x|, given |x' - x| <= delta) is at most eps.

    Args:
        network: A Network, or anything that `load` reads.
        inputs: The distribution from which x and x' are drawn: one of this package, frozen scipy.stats objects,
            or a function `draw(count, rng)`. None assumes Uniform(0, 1).
        norm: The distance on inputs and outputs: "inf", "2" or "1".
        input_units: What to divide each input by before measuring; "range" or "std" take it from `inputs`.
        output_units: The same for the outputs, as numbers.
        fixed: The inputs that are equal in x and x', by index or name.
        confidence: The chance that a statistical result's bounds hold p.
        require: "proof" accepts no statistical verdict.
        timeout: Seconds after which the bounds so far are returned.
        seed: The same seed gives the same result on any number of workers, unless the time limit cuts in.
        workers: The number of threads. None uses all cores.
        method: "paper", "sampling" and "smt" each run one technique alone, for research and cross-checks.
        regions: Also return polyhedra that hold every violating pair.
        progress: Called a few times a second, on the calling thread.
        cancel: Setting this event ends the search as the time limit does.

    Raises:
        InputError: If the model or an argument cannot be used.
    """
    eps = arguments.number("eps", eps, lambda v: 0 <= v <= 1, "a probability, from 0 to 1")
    k = arguments.number("k", k, lambda v: 0 <= v < inf, "a finite number, 0 or more")
    delta = arguments.number("delta", delta, lambda v: 1e-100 <= v <= 1e100, "positive, from 1e-100 to 1e100")
    timeout = arguments.number("timeout", timeout, lambda v: v > 0, "a positive number of seconds")
    settings = Settings(
        method=arguments.choice("method", method, METHODS),
        confidence=arguments.number(
            "confidence", confidence, lambda v: 0.5 <= v < 1, "from 0.5 to below 1, such as 0.99"
        ),
        needs_proof=arguments.choice("require", require, (None, "proof")) == "proof",
        seed=arguments.whole_number("seed", seed, 0, 2**63 - 1),
        workers=_cores() if workers is None else arguments.whole_number("workers", workers, 1, 1024),
        regions=regions,
        progress=arguments.optional("progress", progress, callable, "a function that takes a Progress"),
    )
    cancel = arguments.optional(
        "cancel", cancel, lambda v: callable(getattr(v, "is_set", None)), "a threading.Event"
    )
    norm = arguments.choice("norm", f"{norm:g}" if isinstance(norm, int | float) else norm, get_args(Norm))
    clock = Clock(timeout, cancel)
    network = network if isinstance(network, Network) else load(network)
    distribution = Uniform(0, 1) if inputs is None else as_distribution(inputs)
    size = network.input_size
    fixed_mask = arguments.fixed_mask(fixed, distribution._names, size)
    output_units = arguments.units("output", output_units, network.output_size)
    spread = input_units if isinstance(input_units, str) and input_units in ("range", "std") else None
    closeness = Closeness(
        delta, norm, arguments.units("input", None if spread else input_units, size), fixed_mask
    )
    with polling(clock.check):
        try:
            with SINGLE_THREADED_BLAS:
                if spread:
                    units = distribution._spread("range" if spread == "range" else "std", size)
                    closeness = replace(closeness, units=arguments.units("input", units, size))
                law = distribution._pair_law(closeness)
        except StoppedError as stop:
            outcome = before_search(stop.reason, network, settings, clock)
        else:
            outcome = search(Question(network, law, k, eps, output_units), settings, clock)
    asked = {"property": "lipschitz", "eps": eps, "k": k} | _measures_record(closeness, output_units)
    verdict, evidence, probability = outcome.standing
    return Result(
        verdict=verdict,
        evidence=evidence,
        confidence=1.0 if evidence == "proof" else settings.confidence,
        probability=probability,
        counterexample=outcome.counterexample,
        stopped=outcome.stopped,
        notes=(*outcome.notes, *([_ASSUMED] if inputs is None else [])),
        question=asked | _setting_record(distribution, settings, timeout),
        model=_model_record(network),
        arithmetic=outcome.arithmetic,
        seed=settings.seed,
        work=outcome.work,
        versions=dict(_versions()),
        regions=outcome.regions,
    )


def _measures_record(closeness: Closeness, output_units: Array) -> dict[str, Any]:
    return {
        "delta": closeness.delta,
        "norm": closeness.norm,
        "input_units": None if (closeness.units == 1).all() else closeness.units.tolist(),
        "output_units": None if (output_units == 1).all() else output_units.tolist(),
        "fixed": np.flatnonzero(closeness.fixed).tolist(),
    }


def _setting_record(inputs: Distribution, settings: Settings, timeout: float) -> dict[str, Any]:
    return {
        "input_names": None if inputs._names is None else list(inputs._names),
        "distribution": inputs._record(),
        "method": settings.method,
        "require": "proof" if settings.needs_proof else None,
        "confidence": settings.confidence,
        "timeout": timeout if timeout < inf else None,
    }


def _model_record(network: Network) -> dict[str, Any]:
    return {
        "name": network.name,
        "sha256": network.sha256,
        "external_sha256": dict(network._external_sha256),
        "outputs": [
            port.name if port.indices is None else f"{port.name}:{','.join(map(str, port.indices))}"
            for port in network.outputs
        ],
        "head": network.head,
        "softmax": network._ends_in_softmax,
        "unsupported": list(network._unsupported),
    }


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _versions() -> dict[str, str]:
    packages = ("probverify", "numpy", "scipy", "numba", "onnx", "onnxruntime", "pplpy", "z3-solver")
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in packages}
    return {"python": platform.python_version()} | {name: d.version for name, d in found.items() if d}
