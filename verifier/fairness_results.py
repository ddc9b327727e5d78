"""The result classes of `verify_fairness`."""

from dataclasses import dataclass

from verifier.results import Evidence, Hotspot, Probability, Result


@dataclass(frozen=True)
class GroupRate:
    """Bounds on the chance that a member of one group gets the favourable label."""

    group: str
    probability: Probability


@dataclass(frozen=True)
class AttributeRates:
    """What was measured for one protected attribute. No verdict rests on it."""

    name: str
    probability: Probability
    """Bounds on the share of inputs whose label changes with this attribute alone."""
    hotspots: tuple[Hotspot, ...]
    groups: tuple[GroupRate, ...]
    """Empty if the attribute has too many values, or no label is known to be the favourable one."""
    ratio: Probability | None
    """Bounds on the lowest of the groups' rates divided by the highest."""
    evidence: Evidence
    """Whether the bounds are proved or counted, or else rest on a sample, at the question's confidence."""


@dataclass(frozen=True, kw_only=True)
class FairnessResult(Result):
    """The result of `verify_fairness`."""

    attributes: tuple[AttributeRates, ...]
    """One for each protected attribute, unless the time ran out."""
