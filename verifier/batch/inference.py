"""Infers which command a row of a jobs file runs, if it names none."""

from verifier.api.requests.options import Texts

_DISTINCTIVE = {
    "spec": ("specification",),
    "robustness": ("k",),
    "equivalence": ("tolerance",),
    "fairness": ("protected", "linked", "favourable"),
    "monotone": ("increasing", "decreasing"),
}
"""The options that only one command takes."""


def inferred(own: Texts, said: Texts) -> str:
    """Infer the command from the options set in a row's `own` cells, or else in `said` (cells plus defaults).

    One distinctive option, such as `k`, decides. So an incomplete row is later refused, not run as another command.
    """
    if "decision" in own:  # the row is about labels, so the default `k` is meant for others
        said = {name: value for name, value in said.items() if name != "k"}
    if command := _shown_by(own, said) or _shown_by(said, said):
        return command
    if "eps" in said:
        return "label" if "decision" in said else "robustness"
    return "local" if "data" in said else "global"


def _shown_by(values: Texts, said: Texts) -> str | None:
    """Return the command that `values` point to, if any. `said` settles an option that two commands take."""
    for command, names in _DISTINCTIVE.items():
        if values.keys() & names:
            return command
    if "property" in values:
        (asked,) = values["property"]
        return "equivalence" if asked == "outputs" or (asked == "label" and "other" in said) else "robustness"
    if "other" in values:
        return "spec" if "specification" in said else "equivalence"
    return "local" if "rows" in values or values.get("largest_radius") == ("true",) else None
