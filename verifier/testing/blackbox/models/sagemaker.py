"""SageMaker's built-in algorithms take JSON, except for XGBoost, which takes CSV. The URL does not show which."""

import asyncio
import re
from collections.abc import Sequence

from verifier.testing.blackbox.models import faults
from verifier.testing.blackbox.models.bodies import as_csv
from verifier.testing.blackbox.models.endpoint import Endpoint
from verifier.testing.blackbox.models.protocol import Body, Protocol
from verifier.testing.blackbox.subject import Sample

_FAILURES = (faults.RefusedError, faults.BrokenError, faults.FatalError)
_WRONG_TYPE = re.compile(r"(status |error \()415\b")
"""Matches HTTP status 415 (unsupported media type), from the container itself or as SageMaker relays it."""


class SageMaker(Protocol):
    """A protocol that first tries one row as JSON, then as CSV if that fails, and keeps the format that works."""

    def __init__(self, endpoint: Endpoint, body: Body) -> None:
        super().__init__(endpoint, _rows if endpoint.takes_csv else body)
        self._is_settled, self._lock = endpoint.takes_csv, asyncio.Lock()

    async def prepare(self, batch: Sequence[Sample]) -> None:
        async with self._lock:
            if self._is_settled:
                return
            try:
                await self.send(self.request(batch[:1]))
            except faults.HungError:
                raise
            except _FAILURES as error:
                if isinstance(error, faults.BrokenError) and error.may_be_starting:
                    raise
                if not (_WRONG_TYPE.search(str(error)) or await self._takes_csv(batch[0])):
                    return  # this row may be at fault, so the next batch tries again
                self.body = _rows
            self._is_settled = True

    async def _takes_csv(self, row: Sample) -> bool:
        try:
            await self.send(_rows([row]))
        except _FAILURES:
            return False
        return True


def _rows(batch: Sequence[Sample]) -> object:
    return as_csv(list(batch))
