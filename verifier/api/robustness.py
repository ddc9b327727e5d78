"""The questions about close pairs of inputs."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

from numpy.typing import ArrayLike

from domains.norms import Norm
from frontends.errors import InputError
from verifier.api import arguments, asking, effort, records
from verifier.api.certifying import Certifier
from verifier.api.models import as_classifier, as_network
from verifier.properties.labels.question import Labels
from verifier.properties.lipschitz import Lipschitz
from verifier.results import ASSUMED, Arithmetic, Progress, Result
from verifier.search.question import Question
from verifier.search.settings import Method


def verify(
    network: Any,
    *,
    eps: float,
    delta: float,
    k: float | None = None,
    inputs: Any = None,
    property: Literal["lipschitz", "label"] = "lipschitz",
    decision: str | None = None,
    norm: Norm | float = "inf",
    input_units: ArrayLike | Literal["range", "std"] | None = None,
    output_units: ArrayLike | None = None,
    fixed: Sequence[int | str] = (),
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
    regions: bool = False,
    progress: Callable[[Progress], None] | None = None,
    cancel: threading.Event | None = None,
) -> Result:
    """Decide whether p = Pr(|f(x') - f(x)| > k |x' - x|, given |x' - x| <= delta) is at most eps.

    Args:
        network: A Network, or anything that `load` reads.
        k: Needed unless the property is "label". `profile` helps to choose it.
        inputs: The distribution from which x and x' are drawn: one of this package, frozen scipy.stats objects,
            or a function `draw(count, rng)`. None assumes Uniform(0, 1).
        property: With "label", p is the chance that the two inputs get different labels.
        decision: How outputs become a label: "argmax", "argmin" or "threshold:T". By default it is the file's own
            label or action output, and argmax if it has none.
        norm: The distance on inputs and outputs: "inf", "2" or "1".
        input_units: What to divide each input by before measuring; "range" or "std" take it from `inputs`.
        output_units: The same for the outputs, as numbers.
        fixed: The inputs that are equal in x and x', by index or name.
        arithmetic: With "auto", `holds` is true of the real function that the weights define, and a replay on the
            file does not refute it. Where that function cannot be enclosed, the file is sampled as it runs. With
            "real", only the real function counts.
        confidence: The chance that a statistical result's bounds hold p.
        require: "proof" accepts no statistical verdict.
        timeout: Seconds after which the bounds so far are returned.
        seed: The same seed gives the same result on any number of workers, unless the time limit cuts in.
        workers: The number of threads. None uses all cores.
        scheduler: The address of a Dask scheduler, over whose workers the search is then spread.
        method: "paper", "sampling" and "smt" each run one technique alone, for research and cross-checks.
        counterexamples: Also return up to this many, as arrays.
        certificate: Also make evidence that `check` can confirm. That gets the time that the search leaves.
        regions: Also return polyhedra that hold every violating pair.
        progress: Called a few times a second, on the calling thread.
        cancel: Setting this event ends the search as the time limit does.

    Raises:
        InputError: If the model or an argument cannot be used.
    """
    by_label = arguments.choice("property", property, ("lipschitz", "label")) == "label"
    _check_property(by_label, k, decision, output_units)
    eps, delta, norm = asking.eps_of(eps), asking.delta_of(delta), asking.norm_of(norm)
    slope = 0.0 if k is None else asking.k_of(k)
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
    network, rule, ruled = as_classifier(network, decision) if by_label else (as_network(network), None, {})
    distribution = asking.distribution_of(inputs)
    nearness = asking.Nearness(distribution, network.input_size, delta, norm, input_units, fixed)
    units = arguments.units("output", output_units, network.output_size)
    certifier = Certifier(certificate, network, None if inputs is None else distribution, cancel)

    def ask() -> Question:
        law = distribution._pair_law(nearness.checked())
        return Lipschitz(network, law, eps, slope, units) if rule is None else Labels(network, law, eps, rule)

    outcome = asking.answer(ask, network, replace(settings, regions=regions), clock)
    asked = {"property": property, "eps": eps} | (ruled if by_label else {"k": slope})
    asked |= records.of_measures(nearness.closeness, units) | records.of_setting(
        distribution, settings, clock.timeout
    )
    notes = [ASSUMED] * (inputs is None)
    if by_label and k is not None:
        notes.append("k plays no part for labels.")
    result = records.result(outcome, asked, network, settings, notes)
    return certifier.added(result, [outcome], settings, clock.timeout, clock.remaining)


def verify_global(
    network: Any,
    *,
    delta: float,
    inputs: Any = None,
    decision: str | None = None,
    norm: Norm | float = "inf",
    input_units: ArrayLike | Literal["range", "std"] | None = None,
    arithmetic: Arithmetic = "auto",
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
    """Decide whether every two inputs within delta of each other get the same label.

    The inputs range over all that the distribution `inputs` can give, however unlikely. On a box that means one
    label everywhere, and delta only says how close the two inputs of a counterexample are. The arguments are those of
    `verify`, but `inputs` may not be Data.

    Raises:
        InputError: If the model or an argument cannot be used.
    """
    delta, norm = asking.delta_of(delta), asking.norm_of(norm)
    settings = asking.settings_of(
        seed=seed,
        workers=workers,
        scheduler=scheduler,
        method=method,
        arithmetic=arithmetic,
        counterexamples=counterexamples,
        progress=progress,
    )
    clock = effort.clock_of(timeout, cancel)
    (network, rule, ruled), distribution = as_classifier(network, decision), asking.distribution_of(inputs)
    nearness = asking.Nearness(distribution, network.input_size, delta, norm, input_units, ())
    if distribution._each_row() is not None:
        raise InputError(
            "global robustness is about a region, and rows of data are none; state one, or ask about each row's "
            "ball with `local`"
        )
    certifier = Certifier(certificate, network, None if inputs is None else distribution, cancel)

    def ask() -> Question:
        return Labels(network, distribution._pair_law(nearness.measured()), 0.0, rule, exhaustive=True)

    outcome = asking.answer(ask, network, settings, clock)
    asked = {"property": "global", "eps": 0.0} | ruled | records.of_measures(nearness.closeness)
    asked |= records.of_setting(distribution, settings, clock.timeout)
    result = records.result(outcome, asked, network, settings, [ASSUMED] * (inputs is None))
    return certifier.added(result, [outcome], settings, clock.timeout, clock.remaining)


def _check_property(by_label: bool, k: object, decision: object, output_units: object) -> None:
    if by_label and output_units is not None:
        raise InputError("output units have no effect on labels; leave them out")
    if not by_label and decision is not None:
        raise InputError("a decision has no effect unless the property is label; add that, or leave it out")
    if not by_label and k is None:
        raise InputError(
            "no k was given; `profile` finds the k that hold, and the property 'label' needs none"
        )
