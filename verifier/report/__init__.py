"""Renders results as HTML pages and as JUnit XML. Heavy modules are imported only when a report is made."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from frontends.errors import InputError
from verifier.batch_results import BatchResult
from verifier.coverage.results import Coverage
from verifier.generation.results import Generation
from verifier.report.extras import Extras
from verifier.results import Profile, Result
from verifier.suite_results import Collection

if TYPE_CHECKING:
    from frontends.network import Network

Answer = Result | Profile | BatchResult | Coverage | Generation | Collection


def render(
    answer: Answer,
    format: Literal["html", "junit"] = "html",
    *,
    network: "Network | None" = None,
    profile: Profile | None = None,
) -> str:
    """Render the result of an analysis as one self-contained HTML page, or as JUnit XML. The text is ASCII.

    The page plots where the violations lie if the analysis was called with `counterexamples`.

    Args:
        network: The network that was verified. Its input shape lets the page draw inputs as images.
        profile: What `profile` returned for the same network and question. It adds a plot of p against k.

    Raises:
        InputError: If an argument cannot be used, or is about another model or question.
    """
    if format not in ("html", "junit"):
        raise InputError(f"format is {format!r}; give 'html' or 'junit'")
    if not isinstance(answer, Answer):
        raise InputError(
            f"a {type(answer).__name__} cannot be rendered; give what a function such as `verify` returned"
        )
    extras = Extras.checked(answer, network, profile)
    return junit(answer) if format == "junit" else page(answer, extras=extras)


def page(answer: Answer, *, command: Sequence[str] | None = None, extras: Extras | None = None) -> str:
    """Render a result as HTML. `command` is the argument list that reproduces it, with or without `verify`."""
    from verifier.report.frame import as_html
    from verifier.report.pages import page_of

    words = command if not command or command[0] == "verify" else ["verify", *command]
    return as_html(page_of(answer, words, extras or Extras()))


def junit(answer: Answer) -> str:
    from verifier.report.cases import suite_of
    from verifier.report.junit_xml import as_xml

    if isinstance(answer, Generation):
        raise InputError(
            "generated tests neither pass nor fail, so they have no JUnit form; render them as 'html'"
        )
    return as_xml(suite_of(answer))
