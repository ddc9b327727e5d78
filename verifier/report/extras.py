"""Optional data for a verdict's HTML report that the result lacks, such as the input's shape or a profile to plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from frontends.errors import InputError
from verifier.results import Curve, Profile, Result

if TYPE_CHECKING:
    from frontends.network import Network

_SETTING = ("property", "norm", "input_units", "output_units", "fixed", "distribution")


@dataclass(frozen=True)
class Extras:
    shape: tuple[int, ...] | None = None
    """The shape of the model's input, if it has just one input."""
    box: tuple[Sequence[float], Sequence[float]] | None = None
    """The lower and upper bounds of the inputs, for the axes of plots, if the distribution does not give them."""
    profile: Profile | None = None
    no_profile: str = ""
    """The reason why there is no profile, if the page was meant to have one."""

    @classmethod
    def checked(cls, answer: object, network: object, profile: object) -> "Extras":
        """Validate the arguments of `render`: the network and profile must belong to the result's model."""
        if network is None and profile is None:
            return cls()
        from frontends.network import Network

        if not isinstance(answer, Result):
            raise InputError("a network or a profile adds only to the page of a Result; leave them out")
        if not isinstance(network, Network | None):
            raise InputError(f"network is a {type(network).__name__}; give what `load` returned")
        if not isinstance(profile, Profile | None):
            raise InputError(f"profile is a {type(profile).__name__}; give what `profile` returned")
        if network is not None and network.sha256 != answer.model["sha256"]:
            raise InputError(f"the result is not about {network.name}; give the network that was verified")
        if profile is not None:
            matching_curve(answer, profile)
        return cls(shape=None if network is None else input_shape(network), profile=profile)


def input_shape(network: "Network") -> tuple[int, ...] | None:
    return network.inputs[0].shape if len(network.inputs) == 1 else None


def matching_curve(result: Result, profile: Profile) -> Curve:
    for name in _SETTING:
        if result.question.get(name) != profile.question.get(name):
            raise InputError(f"the profile and the result differ in {name}; ask both the same question")
    for curve in profile.curves:
        same = {**curve.model, "name": ""} == {**result.model, "name": ""}
        if same and curve.delta == result.question["delta"]:
            return curve
    raise InputError("the profile has no curve for the result's model and delta; ask both the same question")
