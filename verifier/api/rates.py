"""What equivalence, fairness and monotonicity share: the distribution of single inputs, and the run of a search."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from domains.interval import Interval
from frontends.data.selection import select
from frontends.errors import InputError
from frontends.ir import Array
from frontends.network import Network
from verifier.api import asking, records
from verifier.api.certifying import Answer, Certifier
from verifier.api.columns import names_of, point_law
from verifier.api.inputs import distribution_of
from verifier.api.requests.relations import RateRequest
from verifier.engine.clock import Clock
from verifier.probability.distributions.law import PairLaw
from verifier.probability.distributions.points import PointLaw
from verifier.results import ASSUMED, Result
from verifier.search.loop import Outcome
from verifier.search.question import Question

_PILOT, _FEW_VALUES = 4096, 32


class Inputs:
    """The single inputs that a request is about: draws from a law, rows of data, or points near those rows."""

    def __init__(self, request: RateRequest, network: Network) -> None:
        self._request, self.network = request, network
        self.distribution = distribution_of(request.inputs, network)
        self.names = names_of(self.distribution, network)
        self.is_data = self.distribution._each_row() is not None
        if request.delta is not None and not self.is_data:
            raise InputError(
                "--delta is for the surroundings of rows, and this distribution has none; leave it out"
            )
        self._nearness: asking.Nearness | None = None
        if request.delta is not None:
            self._nearness = asking.Nearness(
                request, self.distribution, network, request.delta, request.fixed
            )

    def name(self, place: int) -> str:
        return self.names[place] if self.names else f"input {place}"

    def selected(self, flag: str, choices: Any) -> list[int]:
        return list(dict.fromkeys(select(flag, choices, self.names, self.network.input_size)))

    @cached_property
    def points(self) -> PointLaw:
        """The distribution without any noise."""
        return point_law(
            self.distribution._without_noise() if self._nearness else self.distribution, self.network
        )

    @cached_property
    def pilot(self) -> Array:
        """Some inputs, which are the same on every call."""
        count = min(_PILOT, 16 + (1 << 22) // self.network.input_size)
        return self.points._accepted_inputs(count, np.random.default_rng(0))

    def values(self, place: int) -> tuple[Array | None, bool]:
        """Return an input's values, or None if it is continuous. Also say whether they are certainly all."""
        if (values := self.distribution._values(place, self.network.input_size)) is not None:
            return values, True
        if place in self.points.values:  # a law with no end, without its negligible tail
            return self.points.values[place], False
        seen = np.unique(self.pilot[:, place])
        is_discrete = not self.points.continuous[place] and len(seen) <= min(
            _FEW_VALUES, len(self.pilot) // 8
        )
        return seen if is_discrete else None, False

    def likely(self, support: Interval) -> Interval:
        """Return a box with each infinite end moved to a little beyond the pilot sample."""
        low, high = self.pilot.min(axis=0), self.pilot.max(axis=0)
        lower = np.where(np.isfinite(support.lower), support.lower, 1.25 * low - high / 4)
        return Interval(lower, np.where(np.isfinite(support.upper), support.upper, 1.25 * high - low / 4))

    def law(self, fixed: Sequence[int] = ()) -> PairLaw:
        """Return the distribution, in which any noise leaves the inputs `fixed` alone too."""
        if (nearness := self._nearness) is None:
            return self.points
        nearness.closeness.fixed[list(fixed)] = True
        return self.distribution._pair_law(nearness.checked())

    @property
    def record(self) -> dict[str, Any]:
        if self._nearness is None:
            return {"distribution": records.of_points(self.distribution._record())}
        return records.of_measures(self._nearness.closeness)


class Rate:
    """Runs the search for one request, and makes its result."""

    def __init__(self, request: RateRequest) -> None:
        self._request = request
        self.settings, self.clock = (
            asking.settings_of(request),
            Clock.charged(request.timeout, request.cancel),
        )

    def outcome(self, inputs: Inputs, ask: Callable[[], Question], *others: Network) -> Outcome:
        request, network = self._request, inputs.network
        stated = None if request.inputs is None else inputs.distribution
        self._certifier = Certifier(request.certificate, network, stated, request.cancel, others=others)
        return asking.answer(ask, network, self.settings, self.clock)

    def result(
        self, inputs: Inputs, outcome: Outcome, asked: Mapping[str, Any], notes: Sequence[str] = ()
    ) -> Result:
        request, bounds = self._request, outcome.reached.probability
        question = {"property": request.command, "eps": request.eps}
        question |= (
            records.of_setting(inputs.distribution, self.settings, self.clock.timeout)
            | inputs.record
            | dict(asked)
        )
        notes = [*notes, *[ASSUMED] * (request.inputs is None)]
        if outcome.reached.evidence and bounds.upper - bounds.lower > self.settings.width:
            notes.append(
                f"The search ended before its bounds on p were within {self.settings.width:g} of each other."
            )
        return records.result(outcome, question, inputs.network, self.settings, notes)

    def certified(self, result: Answer, outcome: Outcome) -> Answer:
        return self._certifier.added(
            result, [outcome], self.settings, self.clock.timeout, self.clock.remaining
        )
