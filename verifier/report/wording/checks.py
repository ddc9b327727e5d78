"""Describes the result of `verify check` in plain words."""

from collections import Counter
from typing import Any

from frontends.data.messages import counted
from verifier.report.wording import figures
from verifier.report.wording.layout import Entry, entries
from verifier.report.wording.verdicts import model_facts, question_in_words, setting_facts
from verifier.results import Check


def describe_check(check: Check) -> list[str]:
    question: dict[str, Any] = {**check.question, "input_names": None}
    if "specification" in question:
        question["specification"] = {"name": f"the file with SHA-256 {question['specification']['sha256']}"}
    facts: list[Entry] = [("about", _subject(check)), ("question", question_in_words(question))]
    facts += [*setting_facts(question), *model_facts(check.model)]
    facts += (
        [("other", text) for _, text in model_facts(question["other"])[:1]] if "other" in question else []
    )
    facts += _work(check)
    reasons = dict.fromkeys(claim.reason for claim in check.claims if claim.reason)
    if check.unmatched:
        parts = ", ".join(name.replace("_", " ") for name in check.unmatched)
        facts.append(("unmatched", f"no flag says what to expect for: {parts}"))
    facts += [("note", why) for why in reasons]
    return [f"{_headline(check)} ({check.seconds:.1f} s)", *entries(facts)]


def _subject(check: Check) -> str:
    if check.function == "file":
        return "the file as onnxruntime runs it"
    replayed = sum(claim.replayed for claim in check.claims)
    if not (replayed and check.outcome == "confirmed" and check.verdict == "holds"):
        return "the real function that the weights define"
    return f"the real function; a replay of {counted(replayed, 'fresh draw')} on the file does not refute it"


def _headline(check: Check) -> str:
    if check.confidence is None:
        return f"inconclusive: the certificate says `{check.verdict}`, and that was not established"
    sampled = f"by fresh samples, at {figures.percent(check.confidence)} confidence"
    ground = "by proof" if check.evidence == "proof" else sampled
    if check.outcome == "refuted":
        what = "for the file that" if check.function == "file" else "a claim in it"
        return f"refuted: the certificate says `{check.verdict}`, but {what} is shown false {ground}"
    return f"confirmed: {check.verdict}, {ground}"


def _work(check: Check) -> list[Entry]:
    facts: list[Entry] = []
    claims, confirmed = check.claims, Counter(c.verdict for c in check.claims if c.outcome == "confirmed")
    if "rows" in check.question:
        tally = f"{confirmed['holds']:,} hold and {confirmed['violated']:,} are violated"
        facts.append(("rows", f"of {len(claims):,}, it is confirmed that {tally}"))
    bounded, solved, open_ = (sum(c.pieces[kind] for c in claims) for kind in ("bounded", "solved", "open"))
    if bounded or solved:
        mass = claims[0].open_mass if len(claims) == 1 and open_ else None
        left = f"{open_:,} open" + (f", with a mass of at most {figures.above(mass)}" if mass else "")
        facts.append(("pieces", f"{bounded:,} safe by bounds, {solved:,} by exact cases, and {left}"))
    if (
        open_
        and check.evidence == "proof"
        and (claims[0].open_mass or 0) > check.question["eps"]
        and len(claims) == 1
    ):
        facts.append(
            ("shares", "p is bounded by how much of each open piece, or which of the rows, can violate")
        )
    if tail := max(claim.tail_mass for claim in claims):
        facts.append(("tails", f"the bounds fail with a chance of at most {figures.above(tail)}"))
    if draws := sum(claim.draws for claim in claims):
        hits, doubtful = sum(c.hits for c in claims), sum(c.doubtful for c in claims)
        found = f"{hits:,} violating" + f" and {doubtful:,} in doubt" * bool(doubtful)
        facts.append(("samples", f"{counted(draws, 'draw')} with seed {check.seed}: {found}"))
    if confirmed["violated"]:
        which = "the counterexample" if len(claims) == 1 else "each"
        facts.append(("violation", f"{which} is confirmed"))
    return facts
