"""The base class of the protocols by which batches are sent to a model server."""

from collections.abc import Callable, Sequence
from typing import Any

from verifier.testing.blackbox.models.endpoint import Endpoint
from verifier.testing.blackbox.subject import Sample

Body = Callable[[Sequence[Sample]], Any]


class Protocol:
    """Sends batches to a server. A subclass may ask the server in `prepare` which request format it needs."""

    def __init__(self, endpoint: Endpoint, body: Body) -> None:
        self.endpoint, self.body = endpoint, body

    async def prepare(self, batch: Sequence[Sample]) -> None:
        """Do any setup that is needed before a request. By default there is none."""

    def request(self, batch: Sequence[Sample]) -> Any:
        return self.body(batch)

    async def send(self, request: Any) -> Any:
        return await self.endpoint.post(request)
