"""Measures how many sentences each text rewriter handles, and how many outputs are model-labelled as valid."""

import hashlib
import json
import random
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.options import Options
from benchmarks.questions import ROOT, SHARED
from benchmarks.solving import Record
from benchmarks.tables import Target
from frontends.data.texts import Text, TextOptions, read_texts
from verifier.testing.blackbox.text.variants import TRANSLATION
from verifier.testing.language import rewriting
from verifier.testing.language.meaning import words_of
from verifier.testing.language.models import resources
from verifier.testing.language.translating import PROMPT, ModelTranslator

HELD_OUT = (
    "sentiment/imdb_labelled.txt",
    "intent/banking77-test.csv",
    "intent/clinc150-banking-oos.json:test",
)
_SENTENCES = {"typo": 300, "noise": 300, "adjective": 900, "tense": 900, "voice": 900, "paraphrase": 240}
_SEEN = (80, 300)
"""The sizes of the samples from each file that were used to develop the rules, and so are not held out."""
_LATER = ("adjective", "voice")
"""The rewriters that were also tuned on three more samples, and on all files but Banking77's test set."""
_STUDIED = 1200
"""The number of leading rows of Banking77's test set that were used to build the table of adjectives."""
_JUDGED = 100
_LABELS = ROOT / "benchmarks/labels/rewrites.json"
_UNJUDGED = ROOT / "build/unjudged"


def sentences(count: int, *, is_later: bool = False) -> list[str]:
    """Return `count` held-out sentences, none of which was used to develop the rewriting rules."""
    files = list(map(_rows, HELD_OUT))
    seen = {row.text for size in _SEEN for row in _drawn(files, size)}
    if is_later:
        for _ in range(2):
            seen |= set(_unseen(files, seen, _SENTENCES["tense"]))
        seen |= set(_unseen(files[1:2], seen, _SENTENCES["tense"] // 2))
        files = [files[1][_STUDIED:]]
    return _unseen(files, seen, count)


def _rows(name: str) -> Sequence[Text]:
    return read_texts(f"{SHARED}/data/blackbox/{name}", TextOptions()).rows


def _unseen(files: Sequence[Sequence[Text]], seen: set[str], count: int) -> list[str]:
    """Draw up to `count` sentences that are not in `seen`, equally many from each file as far as possible."""
    generator, chosen = random.Random(0), []
    for rows in files:
        fresh = list(dict.fromkeys(row.text for row in rows if row.text not in seen))
        chosen += generator.sample(fresh, min(count // len(files), len(fresh)))
    return generator.sample(chosen, len(chosen))


def _drawn(files: Sequence[Sequence[Text]], size: int) -> list[Text]:
    generator = random.Random(0)
    return [row for rows in files for row in generator.sample(list(rows), size)]


def measure(options: Options) -> Iterator[Record]:
    where, labels = resources.Resources.of(None), json.loads(_LABELS.read_text())
    out, back = (
        ModelTranslator(each, PROMPT, where) for each in (resources.TRANSLATOR, resources.BACK_TRANSLATOR)
    )
    for name, count in options.some(list(_SENTENCES.items()), 3):
        texts = sentences(9 if options.quick else count, is_later=name in _LATER)
        settings = rewriting.Settings(
            rng=np.random.default_rng(0),
            vocabulary={word for text in texts for word in words_of(text)},
            languages=TRANSLATION[0].default,
            translators=(out, back),
        )
        results = rewriting.rewrite(name, list(map(rewriting.Source, texts)), settings)
        generator = random.Random(0)
        rewritten = zip(texts, results, strict=True)
        pairs = [(text, generator.choice(each.texts)) for text, each in rewritten if each.texts][:_JUDGED]
        marked = {hashlib.sha256(json.dumps(pair).encode()).hexdigest()[:12]: pair for pair in pairs}
        unjudged = {mark: pair for mark, pair in marked.items() if mark not in labels}
        if unjudged and not options.quick:
            _UNJUDGED.mkdir(parents=True, exist_ok=True)
            (_UNJUDGED / f"{name}.json").write_text(json.dumps(unjudged, indent=0, ensure_ascii=False))
        fates = Counter(each.fate for each in results)
        yield {"name": name, "sentences": len(texts), "fates": fates, "outputs": list(marked)}


def _verdicts(row: Record) -> list[bool]:
    """Look up whether each output was accepted. This is done when reporting, as labels are added after a run."""
    labels = json.loads(_LABELS.read_text())
    return [labels[mark] for mark in row["outputs"] if mark in labels]


def _yield(row: Record) -> float:
    fates: Counter[str] = Counter(row["fates"])
    return fates["tested"] / max(fates.total() - fates["ineligible"], 1)


def line(row: Record) -> dict[str, str]:
    fates: Counter[str] = Counter(row["fates"])
    verdicts = _verdicts(row)
    unjudged = len(row["outputs"]) - len(verdicts)
    return {
        "Rewriter": row["name"],
        "Sentences": f"{row['sentences']:,}",
        "Eligible": f"{fates.total() - fates['ineligible']:,}",
        **{fate.capitalize(): f"{fates[fate]:,}" for fate in ("skipped", "pruned", "tested")},
        "Yield": f"{_yield(row):.0%}",
        "Accepted, model-labelled": f"{sum(verdicts)} of {len(row['outputs'])}"
        + f" ({unjudged} not judged)" * bool(unjudged),
    }


def summary(rows: Sequence[Record]) -> str:
    cells = "{Rewriter} {Yield} ({Accepted, model-labelled})"
    return f"yield (and accepted, model-labelled): {', '.join(cells.format_map(line(row)) for row in rows)}"


def targets(rows: Sequence[Record]) -> list[Target]:
    if not (full := [row for row in rows if len(row["outputs"]) == _JUDGED]):
        return []
    accepted, worst = min((sum(_verdicts(row)), row["name"]) for row in full)
    share, least = min((_yield(row), row["name"]) for row in full)
    return [
        Target("at least 90 of 100 outputs of each are accepted", f"{accepted} ({worst})", accepted >= 90),
        Target(
            "each handles at least half of its eligible sentences", f"{share:.0%} ({least})", share >= 0.5
        ),
    ]
