"""The public functions `verify` and `verify_global`, which are about pairs of close inputs."""

from frontends.errors import InputError
from verifier.api import asking, measures, records
from verifier.api.certifying import Certifier
from verifier.api.inputs import distribution_of
from verifier.api.models import as_classifier, as_network
from verifier.api.requests.base import answers
from verifier.api.requests.verdicts import GlobalRequest, RobustnessRequest
from verifier.engine.clock import Clock
from verifier.properties.labels.question import Labels
from verifier.properties.lipschitz import Lipschitz
from verifier.results import ASSUMED, Result
from verifier.search.question import Question


@answers(RobustnessRequest)
def verify(request: RobustnessRequest) -> Result:
    """Decide whether p = Pr(|f(x') - f(x)| > k |x' - x|, given |x' - x| <= delta) is at most eps, for the network f.

    x and x' are drawn from `inputs`, or without that from Uniform(0, 1). `profile` helps to choose k. With
    `property="label"`, p is the chance that the two get different labels, and k is not needed.
    """
    eps, slope, by_label = request.eps, request.k or 0.0, request.property == "label"
    settings, clock = asking.settings_of(request), Clock.charged(request.timeout, request.cancel)
    if by_label:
        network, rule, ruled = as_classifier(request.network, request.decision, request.inputs)
    else:
        network, rule, ruled = as_network(request.network, request.inputs), None, {}
    distribution, is_assumed = distribution_of(request.inputs, network), request.inputs is None
    nearness = asking.Nearness(
        request, distribution, network, request.delta, request.fixed, of_slopes=not by_label
    )
    units = measures.units("output", request.output_units, network.output_size)
    certifier = Certifier(request.certificate, network, None if is_assumed else distribution, request.cancel)

    def ask() -> Question:
        law = distribution._pair_law(nearness.checked())
        return Lipschitz(network, law, eps, slope, units) if rule is None else Labels(network, law, eps, rule)

    outcome = asking.answer(ask, network, settings, clock)
    asked = {"property": request.property, "eps": eps} | (ruled if by_label else {"k": slope})
    asked |= records.of_measures(nearness.closeness, units)
    asked |= records.of_setting(distribution, settings, clock.timeout)
    notes = [ASSUMED] * is_assumed
    if by_label and request.k is not None:
        notes.append("k plays no part for labels.")
    result = records.result(outcome, asked, network, settings, notes)
    return certifier.added(result, [outcome], settings, clock.timeout, clock.remaining)


@answers(GlobalRequest)
def verify_global(request: GlobalRequest) -> Result:
    """Decide whether every two inputs within delta of each other get the same label.

    The inputs range over the whole support of the distribution `inputs`, which must not be Data. If the support is a
    box, the property means one label everywhere, and delta only says how close the two inputs of a counterexample are.
    """
    settings, clock = asking.settings_of(request), Clock.charged(request.timeout, request.cancel)
    network, rule, ruled = as_classifier(request.network, request.decision, request.inputs)
    distribution, is_assumed = distribution_of(request.inputs, network), request.inputs is None
    nearness = asking.Nearness(request, distribution, network, request.delta, fixed=())
    if distribution._each_row() is not None:
        raise InputError(
            "global robustness is about a region, and rows of data are none; state one, or ask about each row's "
            "ball with `local`"
        )
    certifier = Certifier(request.certificate, network, None if is_assumed else distribution, request.cancel)

    def ask() -> Question:
        return Labels(network, distribution._pair_law(nearness.measured()), 0.0, rule, exhaustive=True)

    outcome = asking.answer(ask, network, settings, clock)
    asked = {"property": "global", "eps": 0.0} | ruled | records.of_measures(nearness.closeness)
    asked |= records.of_setting(distribution, settings, clock.timeout)
    result = records.result(outcome, asked, network, settings, [ASSUMED] * is_assumed)
    return certifier.added(result, [outcome], settings, clock.timeout, clock.remaining)
