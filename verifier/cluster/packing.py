"""Serialises a question, and work on it, for a worker that shares no file system with the client."""

import io
import pickle
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np

from frontends.errors import InputError
from frontends.network import Network
from verifier.cluster.connection import one_line
from verifier.engine.clock import StoppedError
from verifier.probability.distributions.sampler import Sampler
from verifier.search.question import Question
from verifier.search.replica import RESIDENTS, Snapshot, replica_of
from verifier.search.settings import Settings
from verifier.search.state import State

_TRIAL_ROWS = 2048


def packed_question(question: Question, settings: Settings) -> bytes:
    """Pickle the question. Raise InputError if its distribution cannot be pickled or has its own random state."""
    file = io.BytesIO()
    pickler = _QuestionPickler(file, runs_file=question.on_file or question.is_deployed)
    try:
        pickler.dump((question, replace(settings, progress=None)))
    except (InputError, StoppedError, MemoryError):
        raise
    except Exception as error:  # a user's object may raise anything
        raise InputError(
            f"the distribution cannot be pickled for the workers ({one_line(error)}); "
            "give one that holds no open file, lock or generator, or leave out the scheduler"
        ) from error
    for sampler in pickler.samplers:
        _check_repeats(sampler, question.network.input_size)
    return file.getvalue()


def unpacked_question(packed: bytes) -> State:
    return replica_of(*pickle.loads(packed))


def packed_work(work: Any, state: State) -> bytes:
    file = io.BytesIO()
    _WorkPickler(file, state).dump((Snapshot.of(state), work))
    return file.getvalue()


def unpacked_work(packed: bytes, replica: State) -> Any:
    """Unpickle the function for one step of the search, and update `replica`, the worker's copy of the search state."""
    snapshot, work = _WorkUnpickler(io.BytesIO(packed), replica).load()
    snapshot.apply_to(replica)
    return work


def _check_repeats(sampler: Sampler, size: int) -> None:
    """Refuse a sampler with its own random state, since its copies on the workers would all draw the same samples."""
    first, second = (sampler._rows(_TRIAL_ROWS, size, np.random.default_rng(0)) for _ in range(2))
    if not np.array_equal(first, second):
        raise InputError(
            "the sampler has randomness or state of its own, which its copies on the workers would repeat; "
            "draw only from the rng that it is given, or leave out the scheduler"
        )


class _QuestionPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, *, runs_file: bool) -> None:
        super().__init__(file)
        self._runs_file = runs_file
        self.samplers: list[Sampler] = []

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Sampler):
            self.samplers.append(value)
            return _sampler, (value.draw, value._limits)
        if isinstance(value, Network):  # only the client replays a pair of the real function
            runtime = value._runtime if self._runs_file else None
            bare = vars(value) | {"_runtime": runtime, "_layering": None, "_for_decision": None}
            bare["_deployment"] = None
            return object.__new__, (Network,), bare
        return super().reducer_override(value)


def _sampler(draw: Any, limits: Any) -> Sampler:
    """Rebuild a Sampler on a worker, with a new lock."""
    sampler = Sampler(draw)
    vars(sampler)["_limits"] = limits
    return sampler


class _WorkPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, state: State) -> None:
        super().__init__(file)
        residents = ((name, find(state)) for name, find in RESIDENTS.items())
        self._names = {id(resident): name for name, resident in residents if resident is not None}

    def persistent_id(self, value: object) -> str | None:
        return self._names.get(id(value))


class _WorkUnpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, replica: State) -> None:
        super().__init__(file)
        self._replica = replica

    def persistent_load(self, name: str) -> object:
        return RESIDENTS[name](self._replica)
