"""The sections and facts that several report pages share."""

from collections.abc import Mapping, Sequence
from typing import Any

from frontends.data.messages import counted
from verifier.report.blocks import Block, Command, Facts, Page, Section, Text, Tone
from verifier.report.wording import answers, claims
from verifier.report.wording.figures import exact
from verifier.report.wording.layout import Entry
from verifier.report.wording.shell import command_line
from verifier.report.wording.verdicts import (
    all_model_facts,
    assumption,
    ground_in_words,
    polyhedra_in_words,
    subject_in_words,
)
from verifier.results import Profile, Result, Work

TONES: dict[str, Tone] = {
    "holds": "good",
    "violated": "bad",
    "unknown": "open",
    "refused": "broken",
    "error": "broken",
    "pending": "plain",
}
_HEADLINES = {"holds": "The property holds", "violated": "The property is violated", "unknown": "Undecided"}


def around_verdict(
    result: Result, figures: Sequence[Entry], sections: Sequence[Section], command: Sequence[str] | None
) -> Page:
    """Build a verdict's page: the verdict and `figures`, its assumptions, `sections`, and the command to rerun."""
    ground = ground_in_words(result.evidence, result.confidence, result.stopped)
    facts: list[Entry] = [
        ("verdict", f"{result.verdict}: {ground}{assumption(result)}"),
        ("about", subject_in_words(result)),
        *figures,
    ]
    facts += [("note", note) for note in result.notes]
    assumed: list[Entry] = [
        ("evidence", claims.evidence_in_words(result)),
        (
            "arithmetic",
            claims.arithmetic_in_words(result.function, result.replay is not None, result.covers_deployed),
        ),
        *claims.assumed_facts(result.question),
        *all_model_facts(result),
    ]
    ending = record(result, result.work, command)
    return Page(
        subject=answers.asked_in_brief(result),
        headline=_HEADLINES[result.verdict],
        tone=TONES[result.verdict],
        lead=[Text(claims.claim(result)), Facts(facts)],
        sections=[Section("What this rests on", [Facts(assumed)]), *sections, *ending],
    )


def record(answer: Result | Profile, work: Work, command: Sequence[str] | None) -> list[Section]:
    question, timeout = answer.question, answer.question["timeout"]
    limit = "no time limit" if timeout is None else f"a time limit of {exact(timeout)} s"
    each = " for each curve" if isinstance(answer, Profile) else " for each row" * ("rows" in question)
    demand = ", proof required" * bool(question["require"])
    facts: list[Entry] = [
        ("search", f"method {question['method']}{demand}, seed {answer.seed}, {limit}{each}"),
        ("work", _work_in_words(work)),
        *answers.hash_facts(answers.hashes(answer)),
        ("versions", answers.versions_in_words(answer.versions)),
    ]
    caveat = "With these files and versions, the same seed gives the same result, unless the time runs out."
    return [Section("Record", [Facts(facts)]), again(command, caveat)]


def provenance_facts(
    models: Sequence[Mapping[str, Any]], files: Sequence[tuple[str, str]], versions: Mapping[str, str]
) -> list[Entry]:
    """List the hashes of the models and data, and the versions. `files` has (name, hash) for each data file."""
    hashes = [*(each for model in models for each in answers.model_hashes(model, model["name"])), *files]
    return [*answers.hash_facts(hashes), ("versions", answers.versions_in_words(versions))]


def again(command: Sequence[str] | None, caveat: str) -> Section:
    blocks: list[Block] = []
    if command:
        blocks = [Command(command_line(command)), Text(f"Run it in the same folder. {caveat}", small=True)]
    return Section("To reproduce it", blocks)


def _work_in_words(work: Work) -> str:
    counts = {
        "sample": work.samples,
        "doubtful sample": work.doubtful,
        "cell": work.cells,
        "solver call": work.solver_calls,
    }
    parts = [counted(count, noun) for noun, count in counts.items() if count]
    parts += [polyhedra_in_words(work.polyhedra)] * bool(work.polyhedra)
    return ", ".join([f"{work.seconds:.1f} s", *parts])
