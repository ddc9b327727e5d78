"""The client of a tester that runs as an HTTP service. The service never learns where the model is."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from verifier.testing.blackbox.models import faults
from verifier.testing.blackbox.models.caller import Loop
from verifier.testing.blackbox.models.endpoint import Endpoint
from verifier.testing.blackbox.models.secrets import Secrets
from verifier.testing.blackbox.models.waiting import PATIENCE, RETRIES, Wait, pause
from verifier.testing.blackbox.tester import OutsideError

_TIMEOUT = 300
_TRIES = 3
_MOST_TURNS = 10_000


class Service:
    def __init__(
        self, url: str, headers: Mapping[str, str], is_cancelled: Callable[[], bool] = lambda: False
    ) -> None:
        self._url, self._headers, self._is_cancelled = urlsplit(url), headers, is_cancelled
        self.declaration: Any = None

    def ask(self, step: str, body: Mapping[str, Any]) -> Any:
        """POST one step to the service and return its reply. Steps have no side effects, so failures are retried."""
        url = self._url._replace(path=f"{self._url.path.rstrip('/')}/{step}").geturl()
        endpoint = Endpoint(url, self._headers, _TIMEOUT, Secrets())
        with Loop(self._is_cancelled) as loop:
            loop.closers.append(endpoint.close)
            try:
                return loop.run(_posted(endpoint, body))
            except faults.RequestError as error:
                raise OutsideError(f"the tester at {endpoint.address} failed: {error}") from None

    def generate(self, task: Any, data: Any, predict: Callable[[Any], Any]) -> Iterator[Any]:
        turn: dict[str, Any] = {}
        for _ in range(_MOST_TURNS):
            reply = self.ask("generate", {"task": task, "data": data, **turn})
            if not isinstance(reply, dict) or not {"cases", "predict"} & reply.keys():
                raise ValueError("the reply must be an object with cases, or with samples to predict")
            yield from reply.get("cases", ())
            if "predict" not in reply:
                return
            turn = {"predictions": predict(reply["predict"]), "state": reply.get("state")}
        raise ValueError(f"it asked for predictions {_MOST_TURNS:,} times")

    def judge(self, task: Any, cases: Sequence[Any]) -> Any:
        return self.ask("judge", {"task": task, "cases": cases})

    def measure(self, task: Any, cases: Sequence[Any]) -> Any:
        return self.ask("measure", {"task": task, "cases": cases})


async def _posted(endpoint: Endpoint, body: Mapping[str, Any]) -> Any:
    wait, failures = Wait(RETRIES, PATIENCE), 0
    while True:
        try:
            return await endpoint.post(body)
        except faults.BusyError as error:
            await asyncio.sleep(wait.next_pause(error, was_there=False))
        except faults.BrokenError:
            if (failures := failures + 1) == _TRIES:
                raise
            await asyncio.sleep(pause(failures, 1))
