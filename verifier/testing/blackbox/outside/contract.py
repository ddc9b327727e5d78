"""Wraps a third-party tester as a Tester, and validates each of its answers."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from verifier.testing.blackbox.gates import GATE_ON
from verifier.testing.blackbox.intervals import Estimate, share
from verifier.testing.blackbox.models.callables import plain
from verifier.testing.blackbox.models.caller import CancelledError
from verifier.testing.blackbox.outside.declarations import FAILURE_RATE, read_declaration
from verifier.testing.blackbox.parameters import is_number, is_plain, shown
from verifier.testing.blackbox.subject import Layout, Subject
from verifier.testing.blackbox.tester import (
    MOST_CASES,
    Case,
    Declaration,
    Executed,
    Judgement,
    Measured,
    OutsideError,
    Predict,
    Task,
    Tester,
)


def tester_of(outsider: Any) -> Tester:
    """Wrap an object with `declaration`, `generate`, `judge` and, if it declares metrics, `measure` as a Tester."""
    declaration, limits = read_declaration(plain(getattr(outsider, "declaration", None)))
    adapter = _Adapter(outsider, declaration)
    return Tester(
        declaration=declaration,
        generate=adapter.generate,
        judge=adapter.judge,
        measure=adapter.measure,
        limits=lambda _: limits,
    )


def case_record(layout: Layout, case: Executed) -> dict[str, Any]:
    return case._asdict() | {"samples": list(map(layout.record, case.samples))}


@dataclass(frozen=True)
class _Adapter:
    outsider: Any
    declaration: Declaration

    def generate(self, task: Task, subject: Subject, predict: Predict) -> Iterator[Case]:
        def predict_records(records: Iterable[Any]) -> Any:
            return predict([task.layout.sample(plain(each)) for each in records])

        with self._reporting_errors("generate"):
            for count, written in enumerate(
                self.outsider.generate(_record(task), subject.described(), predict_records)
            ):
                case = plain(written)
                if not (isinstance(case, dict) and isinstance(case.get("samples"), list) and case["samples"]):
                    raise ValueError(f"a case must be an object with a list of samples, unlike {shown(case)}")
                if not (isinstance(reference := case.get("reference", {}), dict) and is_plain(reference)):
                    raise ValueError("a reference must be an object of text and finite numbers")
                if count == MOST_CASES:
                    raise ValueError(f"it makes over {MOST_CASES:,} cases")
                yield Case(list(map(task.layout.sample, case["samples"])), reference)

    def judge(self, task: Task, cases: Sequence[Executed]) -> list[Judgement]:
        with self._reporting_errors("judge"):
            records = [case_record(task.layout, case) for case in cases]
            fields = "number", "samples", "reference", "predictions"
            asked = _copy([{name: each[name] for name in fields} for each in records])
            answers = plain(self.outsider.judge(_record(task), asked))
            if not isinstance(answers, list) or len(answers) != len(cases):
                raise ValueError(
                    f"it must give a list with one judgement for each of the {len(cases):,} cases"
                )
            return list(map(_judgement, answers, cases))

    def measure(self, task: Task, cases: Iterable[Executed]) -> Measured:
        own, outcomes, records = [each.name for each in self.declaration.metrics[1:]], [], []
        for case in cases:
            outcomes.append(case.outcome)
            records += [case_record(task.layout, case)] if own and case.outcome != "errored" else []
        failed = outcomes.count("failed")
        metrics = {FAILURE_RATE.name: share(failed, failed + outcomes.count("passed"), task.confidence)}
        with self._reporting_errors("measure"):
            values = plain(self.outsider.measure(_record(task), records)) if records else dict.fromkeys(own)
            is_complete = isinstance(values, dict) and all(name in values for name in own)
            if not is_complete or not all(values[name] is None or is_number(values[name]) for name in own):
                names = ", ".join(own)
                raise ValueError(f"it must give an object with a finite number or null for each of {names}")
        return Measured(metrics=metrics | {name: Estimate(values[name], cases=len(records)) for name in own})

    @contextmanager
    def _reporting_errors(self, step: str) -> Iterator[None]:
        try:
            yield
        except (OutsideError, CancelledError):
            raise
        except (Exception, SystemExit) as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
            raise OutsideError(f"the tester failed in {step}: {cause}") from None


def _record(task: Task) -> Any:
    parameters = {name: value for name, value in task.parameters.items() if name != GATE_ON.name}
    settings = {"columns": task.layout.kinds, "seed": task.seed, "confidence": task.confidence}
    return _copy({"parameters": parameters, **settings})


def _copy(value: Any) -> Any:
    """Return a deep copy, so that a tester cannot change what is stored."""
    return json.loads(json.dumps(value))


def _judgement(answer: Any, case: Executed) -> Judgement:
    if not isinstance(answer, dict) or answer.get("outcome") not in ("passed", "failed", "undecided"):
        raise ValueError(
            f'a judgement must be an object with the outcome "passed", "failed" or "undecided", unlike {shown(answer)}'
        )
    text, lessons = answer.get("explanation"), answer.get("lessons", [])
    places = range(len(case.samples))
    is_lesson = (isinstance(each, list) and len(each) == 2 and each[0] in places for each in lessons)
    are_lessons = isinstance(lessons, list) and is_plain(lessons) and all(is_lesson)
    if not (isinstance(text, str | None) and are_lessons):
        raise ValueError(
            "an explanation must be text, and lessons must be pairs of a sample's index and its right answer"
        )
    return Judgement(answer["outcome"], {"text": text or "", "lessons": lessons} if text or lessons else None)
