"""Stored collections, their cases and their downloads: all that the pages and the API read."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from frontends.errors import InputError
from verifier import report
from verifier.blackbox.results import Collection, Run
from verifier.store import history
from verifier.store.ledger import Ledger
from verifier.suites import comparing, exporting, stored
from verifier.web import workspace
from verifier.web.refusals import NotFoundError
from verifier.web.studio import Studio

Chosen = Literal["failed", "errored", "undecided", "passed", "all"]
Download = Literal[
    "report.html", "junit.xml", "failures.csv", "failures.jsonl", "suite.toml", "certificate.json"
]
Part = TypeVar("Part")
PAGE = 20


class Cases(NamedTuple):
    """`before` and `after` lead to the pages beside this one, if there are any."""

    cases: list[dict[str, Any]]
    before: int | None
    after: int | None


def collection(studio: Studio, number: int) -> Collection:
    try:
        found = history.collection(studio.database, number)
    except InputError:
        raise NotFoundError("there is no such collection") from None
    return _shown(studio, found, found)


def with_examples(studio: Studio, found: Collection) -> Collection:
    return _shown(studio, found, stored.with_examples(studio.database, found))


def _shown(studio: Studio, found: Collection, part: Part) -> Part:
    """A part of a collection, without the server's folders. A network's commands are given absolute paths."""

    def bare(value: Any) -> Any:
        if isinstance(value, Collection | Run):
            return replace(value, **bare(vars(value)))
        if isinstance(value, dict):
            return {name: bare(each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(bare, value))
        return studio.workspace.with_bare_names(value) if isinstance(value, str) else value

    return bare(part) if found.type == "network" else part


def collections(studio: Studio, project: str, most: int) -> list[Collection]:
    """The latest first."""
    return [
        collection(studio, each)
        for each in reversed(history.numbers(studio.database, project=project, most=most))
    ]


def run_of(found: Collection, name: str) -> Run:
    if (run := next((each for each in found.runs if each.property == name), None)) is None:
        raise NotFoundError("the collection has no such property")
    return run


def cases(
    studio: Studio,
    found: Collection,
    run: Run,
    outcome: Chosen,
    text: str,
    before: int | None,
    after: int | None,
) -> Cases:
    layout, outcomes = stored.layout_of(studio.database, found), [] if outcome == "all" else [outcome]
    page = Ledger(studio.database, run._id).page(
        outcomes, text, before=before, after=after or 0, most=PAGE + 1
    )
    has_more, is_back = len(page) > PAGE, before is not None
    page = page[-PAGE:] if is_back else page[:PAGE]
    if not page:
        return Cases([], None, None)
    return Cases(
        [_shown(studio, found, stored.example(layout, case)) for case in page],
        page[0].number if (has_more if is_back else after) else None,
        page[-1].number if is_back or has_more else None,
    )


def comparison(studio: Studio, before: int, after: int) -> dict[str, Any]:
    return comparing.comparison(studio.database, collection(studio, before), collection(studio, after))


def certificate(studio: Studio, found: Collection) -> Path | None:
    """Only one that was written here, since the store could name any file."""
    if found.type != "network" or (origin := studio.origin(found)) is None:
        return None
    setup, document = origin
    files = (
        setup.folder / each["certificate"]
        for each in document["properties"].values()
        if "certificate" in each
    )
    return next((path for path in files if path.is_file()), None)


def _certificate(studio: Studio, found: Collection) -> Iterable[str]:
    if (path := certificate(studio, found)) is None:
        raise NotFoundError("the collection has no certificate; ask for one among its parameters")
    return [path.read_text()]


def _suite(studio: Studio, found: Collection) -> Iterable[str]:
    """From the store, so that a collection of the command line has one too. Uploads go by their bare names."""
    given = history.configuration(studio.database, found.collection)

    def table(values: Mapping[str, Any]) -> dict[str, Any]:
        kept = {name: value for name, value in values.items() if value is not None}
        return {
            n: Path(v).name if isinstance(v, str) and workspace.is_upload(v) else v for n, v in kept.items()
        }

    def gate(run: Run) -> dict[str, Any]:
        limits = Ledger(studio.database, run._id).limits
        sides = {
            side: table({each.metric: getattr(each, side) for each in limits}) for side in ("min", "max")
        }
        return {side: each for side, each in sides.items() if each}

    document = {
        "project": given.project,
        "seed": given.seed,
        "confidence": given.confidence,
        "subject": {"name": given.subject, "type": given.type, **table(given.settings)},
        "model": table(given.model),
        **({"what_if": given.what_if} if given.what_if else {}),
        "properties": {run.property: table(run.parameters) | gate(run) for run in found.runs},
    }
    return [workspace.as_toml(document)]


DOWNLOADS: Mapping[Download, Callable[[Studio, Collection], Iterable[str]]] = {
    "report.html": lambda studio, found: [report.page(with_examples(studio, found))],
    "junit.xml": lambda studio, found: [report.junit(with_examples(studio, found))],
    "failures.csv": lambda studio, found: exporting.training_rows(studio.database, found),
    "failures.jsonl": lambda studio, found: exporting.whole_cases(studio.database, found, every=False),
    "suite.toml": _suite,
    "certificate.json": _certificate,
}
