"""Builds the report page of `verify batch`."""

from collections import Counter
from collections.abc import Sequence

from frontends.data.messages import counted
from verifier.batch_results import BatchResult, JobResult
from verifier.report.blocks import Block, Facts, Item, Listing, Page, Section, Text, Tone, Totals
from verifier.report.pages.common import TONES, again
from verifier.report.stored import restored
from verifier.report.wording import answers, claims
from verifier.report.wording.layout import Entry
from verifier.report.wording.shell import command_line
from verifier.results import Profile, Result


def batch_page(batch: BatchResult, command: Sequence[str] | None) -> Page:
    found = [restored(row.result) for row in batch.rows]
    given = [answer for answer in found if answer is not None]
    headline, tone = _headline(batch)
    totals = [(f"{n:,}", status, TONES[status]) for status, n in batch.counts.items() if n]
    lead: list[Block] = [Totals(totals)]
    if batch.stopped == "interrupted":
        lead.append(Text("The batch was interrupted. Running it again does the jobs that are left."))
    items = [_item(row, answer) for row, answer in zip(batch.rows, found, strict=True)]
    listing = Listing(["job", "name", "status", "result", "time"], items, status_column=2, details_column=3)
    caveat = "Jobs whose results were saved are not run again. Each job's own command is in its row."
    sections = [
        Section("What this rests on", [Facts(_assumed(given))] if given else []),
        Section("Each job", [listing] if items else []),
        Section("Record", [Facts(_record(batch, given))]),
        again(command, caveat),
    ]
    return Page(f"A batch of {counted(len(batch.rows), 'job')}", headline, tone, lead, sections)


def _headline(batch: BatchResult) -> tuple[str, Tone]:
    counts, jobs = batch.counts, counted(len(batch.rows), "job")
    violated, lacking = counts["violated"], len(batch.rows) - counts["holds"] - counts["violated"]
    if violated:
        rest = f", and no verdict in {lacking:,}" * bool(lacking)
        return f"Violated in {violated:,} of {jobs}{rest}", "bad"
    if lacking:
        is_broken = counts["refused"] or counts["error"]
        return f"No verdict in {lacking:,} of {jobs}", "broken" if is_broken else "open"
    return ("The property holds in every job", "good") if batch.rows else ("There are no jobs", "plain")


def _assumed(given: Sequence[Result | Profile]) -> list[Entry]:
    verdicts = [each for each in given if isinstance(each, Result) and each.evidence]
    sampled = sum(each.evidence == "statistical" for each in verdicts)
    evidence = f"{counted(len(verdicts) - sampled, 'verdict')} by proof, and {sampled:,} statistical."
    if sampled > 1:
        evidence += (
            " A confidence is about one job. Over the whole batch, the chances of a wrong verdict add up."
        )
    parts = [part for each in given for part in (each.curves if isinstance(each, Profile) else [each])]
    kinds = Counter(
        claims.arithmetic_in_words(part.function, bool(part.replay), part.covers_deployed)
        if isinstance(part, Result)
        else claims.arithmetic_in_words(part.function, bool(part.replayed))
        for part in parts
    )
    arithmetic = [
        f"For {counted(count, 'result')}: " * (len(kinds) > 1) + words for words, count in kinds.items()
    ]
    return [
        ("evidence", evidence),
        ("arithmetic", " ".join(arithmetic)),
        ("inputs", "Each verdict is about the distribution or region in its row, and no other."),
    ]


def _item(job: JobResult, answer: Result | Profile | None) -> Item:
    details: list[Entry] = []
    if answer is not None:
        details += [*answers.all_facts(answer), ("seed", str(answer.seed))]
        details += answers.hash_facts(answers.hashes(answer))
    details.append(("command", [command_line(["verify", *job.arguments])]))
    outcome = job.message or ("no result" if answer is None else answers.outcome_in_brief(answer))
    time = "" if job.status == "pending" else f"{job.seconds:.1f} s" + ", reused" * job.reused
    asked = command_line(job.arguments) if answer is None else answers.asked_in_brief(answer)
    if answer is not None and (law := answer.question["distribution"]):
        asked += f"; {law['description']}"
    cells = [str(job.number), job.name, job.status, outcome, time]
    return Item(job.status, TONES[job.status], cells, details, asked)


def _record(batch: BatchResult, given: Sequence[Result | Profile]) -> list[Entry]:
    work = f"{sum(row.seconds for row in batch.rows):,.1f} s in all jobs"
    if reused := sum(row.reused for row in batch.rows):
        work += f"; {counted(reused, 'result')} reused from an earlier run"
    versions = dict.fromkeys(answers.versions_in_words(each.versions) for each in given)
    return [("work", work), *(("versions", each) for each in versions)]
