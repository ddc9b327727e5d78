"""Checks that the model gives each sample the same answer in a batch as when the sample is sent alone.

A server may read two texts as one sentence pair, reorder its answers, or normalise each batch by its own mean. The
reply may still have the right length, so only a comparison reveals the fault.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from math import inf
from typing import NamedTuple

from verifier.testing.blackbox.labels import key
from verifier.testing.blackbox.models import faults
from verifier.testing.blackbox.parameters import shown
from verifier.testing.blackbox.subject import Prediction, Sample

Ask = Callable[[Sequence[Sample]], Awaitable[list[Prediction]]]
Outcome = list[Prediction] | faults.RequestError

_SPREAD, _MOST_ALONE = 4, 6
_MOST_CHECKS = 5
_GROWTH = 4
"""A batch is checked too if it is more than this many times as large as any batch checked so far."""
_TRIES = 4
"""How often a small trial batch must fail before batching itself is taken to be the cause."""
_CONFIDENCE_TOLERANCE = 0.02
"""Padding moves the scores of a model in half precision by about this much."""
_FORECAST_TOLERANCE = 1e-4
_FARTHER, _NEARER, _ENOUGH_ODDS = 1.8, 0.2, 300
_FEWEST_ROUNDS, _MOST_ROUNDS = 4, 40


class _Witness(NamedTuple):
    """A sample and the answer that it got when sent alone, to compare with its answer in a batch."""

    sample: Sample
    answer: Prediction


class BatchCheck:
    """Checks that batching does not change a model's answers, and sets `objection` to the reason if it does.

    The first batch is checked before any other is sent. If all its samples get the same answer, reordering would go
    unnoticed, so the first batch that has another answer is checked too.
    """

    def __init__(self, ask: Ask, batch_size: int) -> None:
        self._ask, self._batch_size, self._lock = ask, batch_size, asyncio.Lock()
        self._witnesses: list[_Witness] = []
        self._checks = self._largest = 0
        self._needs_two = self._has_trusted = False
        self.objection: str | None = None

    @property
    def came_late(self) -> bool:
        """Whether batching was found to be unsafe only after some batched answers had been used."""
        return self._has_trusted and self.objection is not None

    @property
    def note(self) -> str | None:
        return self.objection and (
            f"Samples are sent one at a time, since {self.objection}. Set batch_size = 1 in [model] to skip the check."
        )

    async def checked(self, batch: Sequence[Sample]) -> list[Prediction] | None:
        """Send a batch and return its predictions, or None if batching is unsafe. Other failures raise RequestError."""
        outcome: Outcome | None = None
        async with self._lock:
            if not self._checks:
                await self.review(batch, outcome := await self._outcome(batch))
        if outcome is None and not self.objection:
            outcome = await self._outcome(batch)
            async with self._lock:
                await self.review(batch, outcome)
        if self.objection:
            return None
        if isinstance(outcome, faults.RequestError):
            raise outcome
        self._has_trusted = True
        return outcome

    async def review(self, batch: Sequence[Sample], outcome: Outcome) -> None:
        """If a check is due, compare batched answers with single ones, and set `objection` if they differ."""
        answers = outcome if isinstance(outcome, list) else []
        if self.objection or not self._is_due(len(batch), answers):
            return
        self._checks += 1
        self._largest = max(self._largest, len(answers))
        found = await self._alone_at(batch, _places_to_check(batch, answers))
        for each in found.values():
            if all(each.sample != known.sample for known in self._witnesses):
                self._witnesses.append(each)
        if answers and found:
            self.objection = await self._difference(batch, answers, found)
        for group in self._groups():
            self.objection = self.objection or await self._trial(group)

    def _is_due(self, size: int, answers: Sequence[Prediction]) -> bool:
        if not answers:
            return len(self._witnesses) < 2 and self._checks < _MOST_CHECKS
        if size > _GROWTH * self._largest:
            return True
        if self._checks >= 2 * _MOST_CHECKS:
            return False
        if len(self._witnesses) < 2:
            return True
        usual = self._witnesses[0].answer
        if any(distance(usual, each.answer) for each in self._witnesses):
            return False
        return any("error" not in each and distance(usual, each) for each in answers)

    def _groups(self) -> list[list[_Witness]]:
        """Build small batches that would expose reordering, from samples whose unbatched answers are known.

        Two samples with very different answers are sent in both orders, and two with similar answers as a pair.
        """
        if len(self._witnesses) < 2:
            return []
        first, *rest = self._witnesses
        farthest, *others = sorted(rest, key=lambda each: -distance(first.answer, each.answer))
        many = [farthest, first, *others][: min(self._batch_size, _MOST_ALONE)]
        return [[first, farthest], many, *([first, each] for each in others[-1:])]

    async def _trial(self, group: Sequence[_Witness]) -> str | None:
        batch = [each.sample for each in group]
        for _ in range(_TRIES):
            if isinstance(outcome := await self._outcome(batch), list):
                return await self._difference(batch, outcome, dict(enumerate(group)))
            if "error" in await self._alone(batch[0]):
                return None  # single samples fail too, so batching is not the cause
        return f"a batch of {len(batch)} fails where its samples alone do not ({outcome})"

    async def _difference(
        self, batch: Sequence[Sample], answers: Sequence[Prediction], alone: dict[int, _Witness]
    ) -> str | None:
        place = max(alone, key=lambda each: distance(alone[each].answer, answers[each]))
        usual = alone[place].answer
        if not (distance(usual, answers[place]) and await self._differs_consistently(batch, place, usual)):
            return None
        return f"a sample got {_in_words(usual)} alone, but {_in_words(answers[place])} in a batch of {len(batch):,}"

    async def _differs_consistently(self, batch: Sequence[Sample], place: int, usual: Prediction) -> bool:
        """Return whether batching, and not randomness, moves the answer at `place` away from its `usual` value.

        This is a sequential betting test: each round bets that the batched answer is farther from `usual` than a new
        unbatched one. If batching has no effect, Ville's inequality bounds the chance that the odds reach N by 1/N.
        """
        odds = 1.0
        for round_ in range(1, _MOST_ROUNDS + 1):
            together, alone = await self._outcome(batch), await self._alone(batch[place])
            if isinstance(together, list):
                ours, theirs = distance(usual, together[place]), distance(usual, alone)
                odds *= _FARTHER if ours > theirs else _NEARER if ours < theirs else 1
            if odds >= _ENOUGH_ODDS or (round_ >= _FEWEST_ROUNDS and odds <= 1):
                break
        return odds >= _ENOUGH_ODDS

    async def _alone_at(self, batch: Sequence[Sample], places: Sequence[int]) -> dict[int, _Witness]:
        """Send each sample at `places` in its own request. If all fail, send each as a batch of two copies instead."""
        found: dict[int, _Witness] = {}
        for needs_two in (self._needs_two, True) if not self._witnesses else (self._needs_two,):
            self._needs_two = needs_two
            answers = await asyncio.gather(*(self._alone(batch[place]) for place in places))
            each = zip(places, answers, strict=True)
            if found := {at: _Witness(batch[at], answer) for at, answer in each if "error" not in answer}:
                return found
        self._needs_two &= bool(self._witnesses)
        return found

    async def _alone(self, sample: Sample) -> Prediction:
        outcome = await self._outcome([sample] * (1 + self._needs_two))
        return outcome[0] if isinstance(outcome, list) else {"error": str(outcome)}

    async def _outcome(self, batch: Sequence[Sample]) -> Outcome:
        try:
            return await self._ask(batch)
        except faults.RequestError as error:
            return error


def distance(one: Prediction, other: Prediction) -> float:
    """Return the distance between two predictions: 0 within tolerance, infinite if their labels or entities differ.

    A chatbot's reply text is ignored, since its wording may vary.
    """
    if "error" in one or "error" in other:
        return 0 if "error" in one and "error" in other else inf
    if key(one.get("label")) != key(other.get("label")) or one.get("entities") != other.get("entities"):
        return inf
    if "forecast" in one:
        pairs = list(zip(one["forecast"], other.get("forecast", ()), strict=False))
        tolerance = _FORECAST_TOLERANCE * max(map(abs, one["forecast"]), default=0)
    else:
        pairs = [(one["confidence"], other["confidence"])] if "confidence" in one.keys() & other else []
        tolerance = _CONFIDENCE_TOLERANCE * max(abs(one.get("confidence", 1)), 1)
    gap: float = max((abs(ours - theirs) for ours, theirs in pairs), default=0)
    return gap if gap > tolerance else 0


def _places_to_check(batch: Sequence[Sample], answers: Sequence[Prediction]) -> list[int]:
    """Return the indices of the samples to resend unbatched: evenly spaced ones, plus a few to cover other answers."""
    places: list[int] = []
    for step in range(_SPREAD):
        start = step * (len(batch) - 1) // (_SPREAD - 1)
        fresh = (at for at in range(start, len(batch)) if all(batch[at] != batch[each] for each in places))
        if (place := next(fresh, None)) is not None:
            places.append(place)
    for place, answer in enumerate(answers):
        if len(places) < _MOST_ALONE and all(distance(answers[each], answer) for each in places):
            places.append(place)
    return places


def _in_words(answer: Prediction) -> str:
    if "error" in answer:
        return f"an error ({answer['error']})"
    if "forecast" in answer:
        return f"the forecast {shown(answer['forecast'])}"
    score = f" with a score of {answer['confidence']:.3g}" if "confidence" in answer else ""
    return shown(answer.get("label")) + score
