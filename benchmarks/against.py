"""Times the working tree against another commit, on the same questions and without baselines.

The two take turns at each question, so a change in the machine's load affects both alike. A ratio above 1 means
that the working tree is slower. The exit status is 1 if any verdict differs.
"""

import argparse
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import mkdtemp
from typing import Any, NamedTuple

from benchmarks import questions
from benchmarks.questions import ACAS, ROOT, Question
from benchmarks.small import small_questions
from benchmarks.solving import Record
from benchmarks.tables import duration
from benchmarks.tiers import vnncomp

_LIMIT = 60.0  # seconds; ten times what the slowest question takes
_WORST = 3


class Request(NamedTuple):
    name: str
    model: Any
    asked: Record


class Answer(NamedTuple):
    verdict: str
    seconds: float


class Row(NamedTuple):
    name: str
    before: Answer
    after: Answer

    @property
    def ratio(self) -> float:
        return self.after.seconds / self.before.seconds

    @property
    def differs(self) -> bool:
        return self.before.verdict != self.after.verdict


Ask = Callable[[Request], Answer]


def on_boxes(members: Iterable[Question]) -> list[Request]:
    return [
        Request(
            q.name, q.model, {"eps": q.eps, "k": q.k, "delta": q.delta, "box": (q.inputs.low, q.inputs.high)}
        )
        for q in members
    ]


def _specifications() -> list[Request]:
    files = {case["name"].removeprefix("acas-"): vnncomp.files(case) for case in questions.cases("vnncomp")}
    return [Request(name, model, {"specification": path}) for name, (model, path) in files.items()]


TIERS: dict[str, Callable[[], list[Request]]] = {
    "billion": lambda: on_boxes(questions.group("billion").values()),
    "tight": lambda: on_boxes(questions.tight(name, side) for name in ACAS for side in questions.TIGHT_P),
    "sharp": lambda: on_boxes([*questions.group("sharp").values(), *small_questions()]),
    "vnncomp": _specifications,
}


def checkout(reference: str) -> Path:
    """A folder as it is, or else a commit unpacked under build/, where its compiled kernels stay for the next run."""
    if (Path(reference) / "verifier/__init__.py").is_file():
        return Path(reference).resolve()
    command = ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", f"{reference}^{{commit}}"]
    if not (commit := subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()):
        raise SystemExit(f"{reference} is neither a checkout nor a commit")
    folder = ROOT / "build" / "against" / commit
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        partial = Path(mkdtemp(dir=folder.parent))
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x"], cwd=partial, input=archive, check=True)
        partial.rename(folder)
    return folder


@contextmanager
def worker(folder: Path) -> Iterator[Ask]:
    """A process that answers with the code in that folder, and with our own interpreter and dependencies."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("against_worker.py"))]
    path = os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | {"PYTHONPATH": path}
    ) as process:

        def ask(request: Request) -> Answer:
            assert process.stdin is not None and process.stdout is not None  # noqa: PT018
            try:
                pickle.dump((request.model, request.asked | {"timeout": _LIMIT}), process.stdin)
                process.stdin.flush()
                return Answer(*pickle.load(process.stdout))
            except (EOFError, BrokenPipeError):
                raise SystemExit(f"the code in {folder} failed on {request.name}") from None

        yield ask


def compare(requests: Sequence[Request], before: Ask, after: Ask) -> Iterator[Row]:
    """Each side goes first at every other question. A first run, not counted, does the imports."""
    for ask in (before, after):
        ask(requests[0])
    for number, request in enumerate(requests):
        answers = {ask: ask(request) for ask in ((after, before) if number % 2 else (before, after))}
        yield Row(request.name, answers[before], answers[after])


def summary(tier: str, rows: Sequence[Row]) -> str:
    def change(before: float, after: float) -> str:
        return f"{duration(before)} to {duration(after)}, ratio {after / before:.2f}"

    total = change(sum(row.before.seconds for row in rows), sum(row.after.seconds for row in rows))
    worst = sorted(rows, key=lambda row: -row.ratio)[:_WORST]
    lines = [
        f"{tier}, {len(rows)} questions: in all {total}; median ratio {median(row.ratio for row in rows):.2f}",
        *(f"worst {row.name}: {change(row.before.seconds, row.after.seconds)}" for row in worst),
        *(f"VERDICT {row.name}: {row.before.verdict} to {row.after.verdict}" for row in rows if row.differs),
    ]
    return "\n  ".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.against", description=__doc__)
    parser.add_argument("reference", metavar="COMMIT", help="a commit, or the folder of another checkout")
    parser.add_argument("tiers", nargs="*", metavar="TIER", help=f"any of {', '.join(TIERS)}; by default all")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every N-th question")
    given = parser.parse_intermixed_args()
    if unknown := set(given.tiers) - set(TIERS):
        parser.error(f"no tier is called {', '.join(sorted(unknown))}; choose from {', '.join(TIERS)}")
    if given.every < 1:
        parser.error("--every must be at least 1")
    if not (questions.SHARED / "cases").is_dir():
        parser.error("the questions and networks are read from the folder ../shared, which is missing")
    differs = False
    with worker(checkout(given.reference)) as before, worker(ROOT) as after:
        for tier in given.tiers or TIERS:
            rows = list(compare(TIERS[tier]()[:: given.every], before, after))
            print(summary(tier, rows), flush=True)
            differs |= any(row.differs for row in rows)
    return differs


if __name__ == "__main__":
    raise SystemExit(main())
