"""Turns a result into JUnit test cases. Only `holds` passes, and none is skipped, since CI treats a skip as a pass."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from frontends.data.messages import counted
from verifier.batch_results import BatchResult, JobResult
from verifier.coverage.results import Coverage
from verifier.report.junit_xml import Case, Suite
from verifier.report.stored import restored
from verifier.report.wording import answers, coverage, suites
from verifier.report.wording.claims import question_in_brief
from verifier.report.wording.curves import curve_facts, profile_facts, threshold_in_words
from verifier.report.wording.failures import counterexample_facts
from verifier.report.wording.layout import Entry, entries
from verifier.report.wording.noise import level_in_words, noise_curve_facts, noise_facts
from verifier.report.wording.properties import wording_of
from verifier.report.wording.rows import row_cells
from verifier.report.wording.shell import command_line
from verifier.report.wording.verdicts import ground_in_words, setting_facts
from verifier.results import LocalResult, Profile, Result
from verifier.suite_results import Collection, Run

_PROBLEMS: dict[str, Literal["failure"] | None] = {
    "holds": None,
    "violated": "failure",
    "passed": None,
    "failed": "failure",
    "below": "failure",
}
_SETTING = ("norm", "decision", "input_units", "output_units", "fixed", "require", "confidence", "method")


def suite_of(answer: Result | Profile | BatchResult | Coverage | Collection) -> Suite:
    if isinstance(answer, Collection):
        setting = [("collection", str(answer.collection)), ("seed", str(answer.seed))]
        setting += answer.versions.items()
        setting += [(f"sha256 of {file['name']}", file["sha256"]) for file in answer.data]
        return Suite("verify test", [_of_run(answer, run) for run in answer.runs], setting)
    if isinstance(answer, Coverage):
        files = answers.model_hashes(answer.model, answer.model["name"])
        hashes = [(f"sha256 of {name}", digest) for name, digest in files]
        return Suite("verify coverage", [*_of_gates(answer)], [*hashes, *answer.versions.items()])
    if isinstance(answer, BatchResult):
        return Suite("verify batch", [_of_job(row) for row in answer.rows])
    properties = [(f"sha256 of {name}", digest) for name, digest in answers.hashes(answer)]
    properties += [("seed", str(answer.seed)), *answer.versions.items()]
    if isinstance(answer, Profile):
        return Suite(
            "verify profile", [*(_of_noise if answer.noise_curves else _of_curves)(answer)], properties
        )
    cases = _of_rows(answer) if isinstance(answer, LocalResult) else [_of_verdict(answer)]
    return Suite(f"verify {wording_of(answer.question).command}", [*cases], properties)


def _case(group: str, name: str, seconds: float, status: str, message: str, facts: Sequence[Entry]) -> Case:
    lines = entries(facts, for_file=True) if facts else []
    return Case(group, name, seconds, _PROBLEMS.get(status, "error"), status, f"{status}: {message}", lines)


def _name(question: Mapping[str, Any], model: Mapping[str, Any]) -> str:
    """Name a test case by its question plus a hash of its settings. The name survives a change of weights or seed."""
    setting = [(question["distribution"] or {}).get(key) for key in ("description", "low", "high", "mean")]
    setting += [*(question.get(key) for key in _SETTING), model["outputs"], model["head"]]
    return f"{question_in_brief(question)} [{hashlib.sha256(json.dumps(setting).encode()).hexdigest()[:6]}]"


def _of_verdict(result: Result) -> Case:
    name, facts = _name(result.question, result.model), answers.all_facts(result)
    message = answers.outcome_in_brief(result)
    return _case(result.model["name"], name, result.work.seconds, result.verdict, message, facts)


def _of_rows(result: LocalResult) -> Iterator[Case]:
    question, group, name = result.question, result.model["name"], _name(result.question, result.model)
    for row in result.rows:
        cells = row_cells(row, question["eps"])
        facts: list[Entry] = [(k, cell) for k, cell in cells.items() if cell and k not in ("verdict", "time")]
        facts += setting_facts(question)
        facts += counterexample_facts(row.counterexample, question) if row.counterexample else []
        ground = ground_in_words(row.evidence, question["confidence"], row.stopped)
        yield _case(group, f"{name} row {row.row}", row.work.seconds, row.verdict, ground, facts)
    if left := question["rows"] - len(result.rows):
        yield _case(group, f"{name} other rows", 0, "pending", f"{counted(left, 'row')} not reached", [])


def _of_curves(profile: Profile) -> Iterator[Case]:
    """Yield a test case for each model, delta and eps of a profile. It passes if some slope k is shown to hold."""
    for curve, model in zip(profile.curves, answers.curve_models(profile), strict=True):
        facts = [*profile_facts(profile), *curve_facts(curve)]
        for found in curve.thresholds:
            asked = answers.profile_question(profile) | {"delta": curve.delta, "eps": [found.eps]}
            seconds = curve.work.seconds / len(curve.thresholds)
            status = "unknown" if found.k is None else "holds"
            yield _case(model, _name(asked, curve.model), seconds, status, threshold_in_words(found), facts)


def _of_noise(profile: Profile) -> Iterator[Case]:
    """Yield a test case for each model and eps of a profile of labels. It passes if some delta is shown to hold."""
    for curve, model in zip(profile.noise_curves, answers.model_names(profile), strict=True):
        facts = [*noise_facts(profile), *noise_curve_facts(curve)]
        for found in curve.thresholds:
            name = _name(answers.profile_question(profile) | {"eps": [found.eps]}, curve.model)
            seconds, status = curve.work.seconds / len(curve.thresholds), "holds" if found else "unknown"
            yield _case(model, name, seconds, status, level_in_words(found), facts)


def _of_gates(result: Coverage) -> Iterator[Case]:
    """Yield a test case per required minimum coverage score. If none is required, yield one for the measurement."""
    facts = [*coverage.score_facts(result), *coverage.definition_facts(result)]
    gates = [
        (f"{gate.metric} at least {gate.min:g}", gate.passed, coverage.gate_in_words(gate))
        for gate in result.gate
    ]
    for name, passed, message in gates or [("coverage", True, coverage.percent(result.coverage))]:
        status = "interrupted" if result.stopped == "interrupted" else "passed" if passed else "below"
        yield _case(result.model["name"], name, result.seconds / max(len(gates), 1), status, message, facts)


def _of_run(collection: Collection, run: Run) -> Case:
    facts = suites.run_facts(collection, run, len(run.examples))
    return _case(suites.name_of(collection), run.property, run.seconds, run.status, run.message, facts)


def _of_job(job: JobResult) -> Case:
    answer = restored(job.result)
    message = job.message or ("no result" if answer is None else answers.outcome_in_brief(answer))
    facts = [] if answer is None else answers.all_facts(answer)
    facts.append(("command", [command_line(["verify", *job.arguments])]))
    return _case("batch", job.name or f"job {job.number}", job.seconds, job.status, message, facts)
