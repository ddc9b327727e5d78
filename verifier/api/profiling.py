"""The public function `profile`, which finds the smallest Lipschitz bound k that holds with probability 1 - eps."""

from dataclasses import replace
from itertools import product

from domains.rounding import Array
from frontends.errors import InputError
from frontends.network import Network
from frontends.stopping import polling
from verifier.api import asking, measures, provenance, records
from verifier.api.inputs import distribution_of
from verifier.api.models import as_network
from verifier.api.requests import checks
from verifier.api.requests.base import answers
from verifier.api.requests.verdicts import ProfileRequest
from verifier.engine.clock import Clock, StoppedError
from verifier.engine.workers import SINGLE_THREADED_BLAS
from verifier.probability.distributions.law import Closeness, Distribution
from verifier.properties.lipschitz import Lipschitz
from verifier.results import ASSUMED, Curve, Profile, function_of
from verifier.search.notes import unprepared
from verifier.search.settings import Settings
from verifier.search.slopes import profiling


@answers(ProfileRequest)
def profile(request: ProfileRequest) -> Profile:
    """Measure the probability p that two close inputs exceed the slope k, and find the smallest k with p <= each eps.

    Several networks or values of delta can be compared. The time limit is for each network and delta. More time gives
    more samples, and so narrower bounds on p.
    """
    deltas = list(dict.fromkeys(checks.several("delta", request.delta)))
    levels = sorted(set(checks.several("eps", request.eps)), reverse=True)
    settings, timeout = asking.settings_of(request), request.timeout
    models = list(map(as_network, checks.several("networks", request.networks)))
    _check_alike(models)
    distribution = distribution_of(request.inputs, models[0])
    closeness = asking.Nearness(
        request, distribution, models[0].input_size, min(deltas), request.fixed
    ).checked()
    units = measures.units("output", request.output_units, models[0].output_size)
    curves: list[Curve] = []
    for network, step in product(models, deltas):
        staged = _staged(settings, f"curve {len(curves) + 1} of {len(models) * len(deltas)}")
        clock = Clock.charged(timeout, request.cancel)
        curves.append(
            _curve(network, distribution, replace(closeness, delta=step), units, levels, staged, clock)
        )
    asked = {"property": "lipschitz", "eps": levels, **records.of_measures(closeness, units), "delta": deltas}
    notes = [ASSUMED] * (request.inputs is None) + [records.NOISE] * (distribution._each_row() is not None)
    return Profile(
        curves=tuple(curves),
        confidence=settings.confidence,
        notes=tuple(notes),
        question=asked | records.of_setting(distribution, settings, timeout),
        seed=settings.seed,
        versions=dict(provenance.versions()),
    )


def _check_alike(models: list[Network]) -> None:
    for other in models[1:]:
        if (other.input_size, other.output_size) != (models[0].input_size, models[0].output_size):
            pair = models[0], other
            shapes = (f"{m.name} has {m.input_size:,} inputs and {m.output_size:,} outputs" for m in pair)
            raise InputError(f"{', but '.join(shapes)}; only models of one shape can be compared")


def _staged(settings: Settings, stage: str) -> Settings:
    if (report := settings.progress) is None or stage.endswith(" of 1"):
        return settings
    return replace(settings, progress=lambda now: report(replace(now, stage=f"{stage}, {now.stage}")))


def _curve(
    network: Network,
    distribution: Distribution,
    closeness: Closeness,
    units: Array,
    levels: list[float],
    settings: Settings,
    clock: Clock,
) -> Curve:
    with polling(clock.check), SINGLE_THREADED_BLAS:
        try:
            question = Lipschitz(network, distribution._pair_law(closeness), 0.0, 0.0, units)
            found = profiling.profile(question, levels, settings, clock)
        except StoppedError as stop:
            note = unprepared(stop.reason, "the question")
            found = profiling.Findings.of_nothing(levels, stop.reason, clock, note)
    return Curve(
        model=provenance.of_model(network),
        delta=closeness.delta,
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
