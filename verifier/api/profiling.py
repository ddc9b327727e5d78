"""The question that comes before the others: which k?"""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Literal

from numpy.typing import ArrayLike

from domains.norms import Norm
from domains.rounding import Array
from frontends.errors import InputError
from frontends.network import Network
from frontends.stopping import polling
from verifier.api import arguments, asking, effort, provenance, records
from verifier.api.models import as_network
from verifier.engine.clock import Clock, StoppedError
from verifier.engine.workers import SINGLE_THREADED_BLAS
from verifier.probability.distributions.law import Closeness, Distribution
from verifier.properties.lipschitz import Lipschitz
from verifier.results import ASSUMED, Arithmetic, Curve, Profile, Progress, function_of
from verifier.search.notes import unprepared
from verifier.search.settings import Settings
from verifier.search.slopes import profiling

EPS = (1e-2, 1e-4, 1e-6)

_MOST = 64


def profile(
    networks: Any,
    *,
    delta: float | Sequence[float],
    eps: float | Sequence[float] = EPS,
    inputs: Any = None,
    norm: Norm | float = "inf",
    input_units: ArrayLike | Literal["range", "std"] | None = None,
    output_units: ArrayLike | None = None,
    fixed: Sequence[int | str] = (),
    arithmetic: Arithmetic = "auto",
    confidence: float = 0.99,
    timeout: float = 60.0,
    seed: int = 0,
    workers: int | None = None,
    progress: Callable[[Progress], None] | None = None,
    cancel: threading.Event | None = None,
) -> Profile:
    """Measure p against k, and find the smallest k that holds at each eps.

    Args:
        networks: A Network or anything that `load` reads, or a list of those to compare.
        delta: One, or several.
        eps: One, or several.
        timeout: The seconds for each model and delta. More buys a longer sample, and so a narrower band.

    The other arguments are those of `verify`.

    Raises:
        InputError: If a model or an argument cannot be used.
    """
    deltas = list(dict.fromkeys(map(asking.delta_of, _several("delta", delta))))
    levels = sorted(set(map(asking.eps_of, _several("eps", eps))), reverse=True)
    norm, timeout = asking.norm_of(norm), effort.clock_of(timeout, cancel).timeout
    settings = asking.settings_of(
        arithmetic=arithmetic, confidence=confidence, seed=seed, workers=workers, progress=progress
    )
    models = [
        as_network(each) for each in (_several("networks", networks) if _is_list(networks) else [networks])
    ]
    _check_alike(models)
    distribution = asking.distribution_of(inputs)
    closeness = asking.Nearness(
        distribution, models[0].input_size, min(deltas), norm, input_units, fixed
    ).checked()
    units = arguments.units("output", output_units, models[0].output_size)
    curves: list[Curve] = []
    for network, step in product(models, deltas):
        staged = _staged(settings, f"curve {len(curves) + 1} of {len(models) * len(deltas)}")
        clock = effort.clock_of(timeout, cancel)
        found = _findings(network, distribution, replace(closeness, delta=step), units, levels, staged, clock)
        curves.append(_curve(network, step, found))
    asked = (
        {"property": "lipschitz", "eps": levels} | records.of_measures(closeness, units) | {"delta": deltas}
    )
    return Profile(
        curves=tuple(curves),
        confidence=settings.confidence,
        notes=(ASSUMED,) * (inputs is None) + (records.NOISE,) * (distribution._each_row() is not None),
        question=asked | records.of_setting(distribution, settings, timeout),
        seed=settings.seed,
        versions=dict(provenance.versions()),
    )


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray | memoryview)


def _several(name: str, value: Any) -> list[Any]:
    values = list(value) if _is_list(value) and getattr(value, "ndim", None) != 0 else [value]
    if not 1 <= len(values) <= _MOST:
        raise InputError(f"{name} has {len(values):,} entries; give from 1 to {_MOST}")
    return values


def _check_alike(models: list[Network]) -> None:
    for other in models[1:]:
        if (other.input_size, other.output_size) != (models[0].input_size, models[0].output_size):
            shapes = (
                f"{m.name} has {m.input_size:,} inputs and {m.output_size:,} outputs"
                for m in (models[0], other)
            )
            raise InputError(f"{', but '.join(shapes)}; only models of one shape can be compared")


def _staged(settings: Settings, stage: str) -> Settings:
    if (report := settings.progress) is None or stage.endswith(" of 1"):
        return settings
    return replace(
        settings, progress=lambda progress: report(replace(progress, stage=f"{stage}, {progress.stage}"))
    )


def _findings(
    network: Network,
    distribution: Distribution,
    closeness: Closeness,
    units: Array,
    levels: list[float],
    settings: Settings,
    clock: Clock,
) -> profiling.Findings:
    with polling(clock.check), SINGLE_THREADED_BLAS:
        try:
            question = Lipschitz(network, distribution._pair_law(closeness), 0.0, 0.0, units)
            return profiling.profile(question, levels, settings, clock)
        except StoppedError as stop:
            note = unprepared(stop.reason, "the question")
            return profiling.Findings.of_nothing(levels, stop.reason, clock, note)


def _curve(network: Network, delta: float, found: profiling.Findings) -> Curve:
    return Curve(
        model=provenance.of_model(network),
        delta=delta,
        points=found.points,
        thresholds=found.thresholds,
        steepest_slope=found.steepest,
        lipschitz_bound=found.bound,
        stopped=found.stopped,
        notes=found.notes,
        arithmetic=found.arithmetic,
        work=found.work,
        function=function_of(found.arithmetic),
        replayed=found.replayed,
    )
