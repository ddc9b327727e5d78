"""From the arguments that several functions share to what a search needs."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import Any, get_args

from domains.norms import Norm
from frontends.extras import require
from frontends.network import Network
from frontends.stopping import polling
from verifier.api import arguments, effort, slips
from verifier.engine.clock import Clock, StoppedError
from verifier.engine.workers import SINGLE_THREADED_BLAS
from verifier.probability.distributions import Uniform, as_distribution
from verifier.probability.distributions.law import Closeness, Distribution
from verifier.results import Arithmetic
from verifier.search.arithmetic import decide
from verifier.search.loop import Outcome, before_search
from verifier.search.question import Question
from verifier.search.settings import Method, Settings

_MOST_COUNTEREXAMPLES = 1_000_000
_MOST_NUMBERS = 1 << 26


def eps_of(value: Any) -> float:
    return arguments.number("eps", value, lambda v: 0 <= v <= 1, "a probability, from 0 to 1")


def k_of(value: Any) -> float:
    return arguments.number("k", value, lambda v: 0 <= v < inf, "a finite number, 0 or more")


def delta_of(value: Any) -> float:
    return arguments.number("delta", value, lambda v: 1e-100 <= v <= 1e100, "positive, from 1e-100 to 1e100")


def norm_of(value: Any) -> Norm:
    norm: Norm = arguments.choice(
        "norm", f"{value:g}" if isinstance(value, int | float) else value, get_args(Norm)
    )
    return norm


def settings_of(
    *,
    seed: Any,
    workers: Any,
    progress: Any,
    confidence: Any = 0.99,
    require: Any = None,
    method: Any = "auto",
    arithmetic: Any = "auto",
    counterexamples: Any = 0,
    scheduler: Any = None,
) -> Settings:
    return Settings(
        method=arguments.choice("method", method, get_args(Method)),
        arithmetic=arguments.choice("arithmetic", arithmetic, get_args(Arithmetic)),
        confidence=arguments.number(
            "confidence", confidence, lambda v: 0.5 <= v < 1, "from 0.5 to below 1, such as 0.99"
        ),
        needs_proof=arguments.choice("require", require, (None, "proof")) == "proof",
        seed=effort.seed_of(seed),
        workers=effort.workers_of(workers),
        progress=effort.progress_of(progress),
        counterexamples=arguments.whole_number("counterexamples", counterexamples, 0, _MOST_COUNTEREXAMPLES),
        scheduler=arguments.optional(
            "scheduler", scheduler, lambda v: isinstance(v, str), "an address such as 'tcp://host:8786'"
        ),
    )


def distribution_of(inputs: Any) -> Distribution:
    return Uniform(0, 1) if inputs is None else as_distribution(inputs)


class Nearness:
    """The arguments that say which inputs are close. Units from the distribution may be slow, so they come later."""

    def __init__(
        self, distribution: Distribution, size: int, delta: float, norm: Norm, units: Any, fixed: Any
    ) -> None:
        self._distribution = distribution
        self._spread = units if isinstance(units, str) and units in ("range", "std") else None
        mask = arguments.fixed_mask(fixed, distribution._names, size)
        mask[slips.flags_of(distribution, size)] = True
        self._units_are_stated = units is not None
        self.closeness = Closeness(
            delta, norm, arguments.units("input", None if self._spread else units, size), mask
        )

    def measured(self) -> Closeness:
        if self._spread:
            size = self.closeness.size
            units = self._distribution._spread("range" if self._spread == "range" else "std", size)
            self.closeness, self._spread = (
                replace(self.closeness, units=arguments.units("input", units, size)),
                None,
            )
        return self.closeness

    def checked(self) -> Closeness:
        """As `measured`, for a question whose answer depends on delta: an evident slip is refused."""
        slips.check_steps(self._distribution, self.measured(), units_are_stated=self._units_are_stated)
        return self.closeness


def answer(ask: Callable[[], Question], network: Network, settings: Settings, clock: Clock) -> Outcome:
    """`ask` sets the question up, which counts toward the time limit."""
    most = _MOST_NUMBERS // network.input_size
    settings = replace(settings, counterexamples=min(settings.counterexamples, max(most, 1)))
    with polling(clock.check), SINGLE_THREADED_BLAS:
        try:
            question = ask()
        except StoppedError as stop:
            return before_search(stop.reason, settings, clock)
        if settings.scheduler is None:
            return decide(question, settings, clock)
        with clock.paused():
            require("cluster")
        from verifier.cluster.spreading import ClusterSearch

        return decide(question, settings, clock, ClusterSearch(settings.scheduler))
