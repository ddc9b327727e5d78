"""Spreads one search over the workers of a Dask cluster.

The client keeps the partition of the inputs and the sample counts. A worker only applies a pure function to items:
cells to bound, or the indices of random streams to sample. The client takes each item's result once, in the items'
order. So no cell is lost and no stream counts twice. Whenever the search stops, it has counted a prefix of the streams,
which is what the confidence sequence needs to be valid.
"""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from itertools import count, pairwise
from math import ceil
from typing import TypeVar

from frontends.data.messages import counted
from verifier.cluster.dispatch import TRIES, Chunk, Dispatch
from verifier.cluster.packing import packed_question, packed_work
from verifier.engine.clock import Clock, StoppedError
from verifier.search.loop import Outcome, Supervisor, before_search, search
from verifier.search.question import Question
from verifier.search.settings import Settings
from verifier.search.state import State

Item = TypeVar("Item")
Found = TypeVar("Found")

_WORTH_SENDING = 0.15  # a step that is estimated to take fewer seconds runs locally
_CHUNK_SECONDS = (0.08, 1.0)  # the shortest and the longest intended duration of a chunk
_CHUNKS_A_THREAD = 4
_CONNECTING_SECONDS = 60.0
_LOST = "The scheduler was lost during the search, which went on without the cluster."


class ClusterSearch:
    """Runs the searches of one question on a cluster. If the scheduler is lost after connecting, they go on locally."""

    def __init__(self, address: str) -> None:
        self._address, self._was_reached, self._is_lost = address, False, False

    def __call__(
        self, question: Question, settings: Settings, clock: Clock, supervisor: Supervisor
    ) -> Outcome:
        """Run one search. Raise InputError for a bad address or question, and OSError if the cluster is unusable."""
        if not self._is_lost:
            try:
                dispatch = Dispatch(self._address, packed_question(question, settings))
                with dispatch.running():
                    if self._reaches(dispatch, clock):
                        mapper = _ClusterMap(dispatch, self._address)
                        outcome = search(question, settings, clock, supervisor, mapper.serving)
                        self._is_lost = dispatch.is_lost
                        return replace(outcome, notes=(*outcome.notes, *mapper.notes()))
            except StoppedError as stop:
                return before_search(stop.reason, settings, clock, "the cluster")
        outcome = search(question, settings, clock, supervisor)
        return replace(outcome, notes=(*outcome.notes, _LOST))

    def _reaches(self, dispatch: Dispatch, clock: Clock) -> bool:
        try:
            _await(dispatch.connection, self._address, clock)
        except OSError:
            if not self._was_reached:
                raise
            self._is_lost = True
        self._was_reached = True
        return not self._is_lost


def _await(connection: Future[None], address: str, clock: Clock) -> None:
    deadline = time.monotonic() + _CONNECTING_SECONDS
    with clock.paused():
        while not wait([connection], timeout=0.05).done:
            clock.check()
            if time.monotonic() > deadline:
                raise OSError(
                    f"the Dask cluster at {address} is not ready after {_CONNECTING_SECONDS:g} s; "
                    "check that none of its workers hangs"
                )
    connection.result()


class _ClusterMap:
    """Maps a function over items on the cluster. Work for which no worker is ready is done on this machine."""

    def __init__(self, dispatch: Dispatch, address: str) -> None:
        self._dispatch, self._address, self._numbers = dispatch, address, count()
        self._helpers: set[str] = set()
        self._all = self._theirs = 0.0

    def serving(self, state: State) -> "_ClusterMap":
        self._state = state
        return self

    def map(
        self, kind: str, work: Callable[[Item], Found], items: Sequence[Item], seconds: float
    ) -> Iterator[Found]:
        dispatch, here = self._dispatch, self._state.workers
        if (reason := dispatch.fatal_fault) is not None:
            raise OSError(
                f"no worker of the Dask cluster at {self._address} can do the work ({reason}); "
                "give the workers the same packages and modules as this process"
            )
        if seconds < _WORTH_SENDING or len(items) < 2 or not dispatch.threads:
            yield from here.map(work, items)
            self._all += seconds
            return
        packed, groups = packed_work(work, self._state), self._groups(items, seconds)
        chunks = [Chunk(next(self._numbers), kind, packed, pickle.dumps(some)) for some in groups]
        try:
            for chunk in chunks:
                dispatch.send(chunk)
            for chunk, group in zip(chunks, groups, strict=True):
                cost = seconds * len(group) / len(items)
                if self._arrives(chunk):
                    worker, outcomes = chunk.reply.result()
                    yield from (found for found, _ in zip(pickle.loads(outcomes), group, strict=True))
                    self._helpers.add(worker)
                    self._theirs += cost
                else:
                    yield from here.map(work, group)
                self._all += cost
        finally:
            for chunk in chunks:
                chunk.reply.cancel()

    def notes(self) -> Iterator[str]:
        dispatch = self._dispatch
        if self._helpers:
            helpers, share = counted(len(self._helpers), "worker"), self._theirs / self._all
            yield f"{helpers} of the cluster did {share:.0%} of the work that can be spread."
        else:
            yield "The cluster did none of the work: no step was long enough, or no worker answered in time."
        if dispatch.is_lost:
            yield _LOST
        elif dispatch.departed:
            departed = counted(dispatch.departed, "worker")
            yield f"{departed} left during the search, and unfinished work was done again."
        if failed := list(dispatch.failed.values()):
            yield f"{counted(len(failed), 'worker')} failed and got no more work ({failed[0]})."

    def _groups(self, items: Sequence[Item], seconds: float) -> list[Sequence[Item]]:
        """Split the items into chunks of suitable duration. The split has no effect on the items' results."""
        least, most = _CHUNK_SECONDS
        wanted = max(min(_CHUNKS_A_THREAD * self._dispatch.threads, seconds / least), seconds / most)
        chunks = min(ceil(wanted), len(items))
        return [items[a:b] for a, b in pairwise(len(items) * i // chunks for i in range(chunks + 1))]

    def _arrives(self, chunk: Chunk) -> bool:
        """Wait for a chunk's reply and return True, or withdraw the chunk and return False if no worker can do it."""
        dispatch = self._dispatch
        while True:
            self._state.clock.check()
            if not dispatch.threads or chunk.faults >= TRIES:
                return not chunk.reply.cancel()
            if wait([chunk.reply], timeout=0.05).done:
                return True
