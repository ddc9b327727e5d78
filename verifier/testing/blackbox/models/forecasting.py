"""Converts a forecaster's reply to a forecast."""

from collections.abc import Mapping, Sequence
from typing import Any

from verifier.testing.blackbox.models.embedded import unwrapped
from verifier.testing.blackbox.models.faults import MisshapenError
from verifier.testing.blackbox.models.paths import Path, one_each
from verifier.testing.blackbox.parameters import is_number, shown
from verifier.testing.blackbox.subject import Prediction, Sample

_NAMES = ("forecast", "predictions", "mean", "value", "yhat")


class Forecasting:
    """Extracts one forecast per sample from a model's reply. With `takes_one`, the whole reply is a single forecast."""

    def __init__(self, settings: Mapping[str, Any], *, takes_one: bool) -> None:
        self._path = settings["forecast_path"] and Path("forecast_path", settings["forecast_path"])
        self._takes_one = takes_one

    def __call__(self, reply: Any, batch: Sequence[Sample]) -> list[Prediction]:
        found = self._path.values(reply) if self._path else _within(reply)
        if isinstance(found, dict):
            raise MisshapenError("the reply is an object; say where its forecast is with forecast_path")
        answers = [found] if self._takes_one else one_each(found, len(batch), "the model")
        return [_forecast(answer, sample["horizon"]) for answer, sample in zip(answers, batch, strict=True)]


def _within(value: Any) -> Any:
    if not isinstance(value := unwrapped(value), dict):
        return value
    return next((unwrapped(value[name]) for name in _NAMES if name in value), value)


def _forecast(answer: Any, horizon: int) -> Prediction:
    answer = _within(answer)
    while isinstance(answer, list) and len(answer) == 1 and isinstance(answer[0], list):
        answer = answer[0]
    if isinstance(answer, list) and len(answer) == 1 and isinstance(inner := _within(answer[0]), list):
        answer = inner
    steps = [_within(each) for each in answer] if isinstance(answer, list) else [answer]
    values = [each[0] if isinstance(each, list) and len(each) == 1 else each for each in steps]
    if not all(map(is_number, values)):
        return {"error": f"the forecast {shown(answer)} is not made of finite numbers"}
    if len(values) != horizon:
        return {"error": f"the forecast has length {len(values)}, but the horizon is {horizon}"}
    return {"forecast": values}
